package grpc

import (
	"cmp"
	"strings"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	sessionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/stateful_session/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	cookiev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/stateful_session/cookie/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/type/http/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// Every listener has these, and none may change them.
var (
	faultFilter  = sync.OnceValue(func() *hcmv3.HttpFilter { return httpFilter(common.FaultFilter, &faultv3.HTTPFault{}) })
	routerFilter = sync.OnceValue(func() *hcmv3.HttpFilter { return httpFilter("envoy.filters.http.router", &routerv3.Router{}) })
)

// Listener builds the API listener for a dialled target. Its fault filter does nothing until
// a route configures it, so a rule's edit never changes the listener.
func Listener(v resolve.Listener) *listenerv3.Listener {
	filters := []*hcmv3.HttpFilter{faultFilter()}
	if v.SessionCookie != "" {
		filters = append(filters, sessionFilter(v.SessionCookie))
	}
	return &listenerv3.Listener{Name: v.Name, ApiListener: &listenerv3.ApiListener{ApiListener: connectionManager("outbound", v.Route.String(), filters)}}
}

func connectionManager(statPrefix, routeName string, filters []*hcmv3.HttpFilter) *anypb.Any {
	return common.Typed(&hcmv3.HttpConnectionManager{
		StatPrefix: statPrefix, HttpFilters: append(filters, routerFilter()),
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{ConfigSource: common.ADSSource(), RouteConfigName: routeName}},
	})
}

// sessionFilter is optional, since only C-core has it.
func sessionFilter(cookie string) *hcmv3.HttpFilter {
	name, path, _ := strings.Cut(cookie, ":")
	filter := httpFilter("envoy.filters.http.stateful_session", &sessionv3.StatefulSession{
		SessionState: &corev3.TypedExtensionConfig{
			Name:        "envoy.http.stateful_session.cookie",
			TypedConfig: common.Typed(&cookiev3.CookieBasedSessionState{Cookie: &httpv3.Cookie{Name: name, Path: cmp.Or(path, "/")}}),
		},
	})
	filter.IsOptional = true
	return filter
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: common.Typed(config)}}
}
