package gen

import (
	"cmp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	sessionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/stateful_session/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	cookiev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/stateful_session/cookie/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/type/http/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/wire"
)

const (
	routerFilter = "envoy.filters.http.router"
	faultFilter  = "envoy.filters.http.fault"
)

// Every target has a listener, and most differ only in two names. So those are written around
// parts that are packed once, with these field numbers from Listener and the messages within it.
const (
	listenerName, listenerAPI, apiManager = 1, 19, 1
	anyTypeURL, anyValue                  = 1, 2
	managerRDS, rdsSource, rdsName        = 3, 1, 2
)

var (
	plainManager = outboundManager()
	packedADS    = typed(adsSource())
)

func appendListener(buffer []byte, v resolve.Listener) []byte {
	manager := plainManager
	if v.SessionCookie != "" {
		manager = outboundManager(sessionFilter(v.SessionCookie))
	}
	w := &wire.Writer{Bytes: buffer}
	routes := func() {
		w.Message(rdsSource, func() { w.Fields(packedADS.GetValue()) })
		w.Text(rdsName, v.Route.String())
	}
	w.Text(listenerName, v.Name)
	w.Message(listenerAPI, func() {
		w.Message(apiManager, func() {
			w.Text(anyTypeURL, manager.GetTypeUrl())
			w.Message(anyValue, func() {
				w.Fields(manager.GetValue())
				w.Message(managerRDS, routes)
			})
		})
	})
	return w.Bytes
}

// outboundManager lacks its routes. The fault filter does nothing until a route
// configures it, so a rule's edit never changes the listener.
func outboundManager(filters ...*hcmv3.HttpFilter) *anypb.Any {
	return typed(connectionManager("outbound", slices.Insert(filters, 0, httpFilter(faultFilter, &faultv3.HTTPFault{}))))
}

func connectionManager(statPrefix string, filters []*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	return &hcmv3.HttpConnectionManager{StatPrefix: statPrefix, HttpFilters: append(filters, httpFilter(routerFilter, &routerv3.Router{}))}
}

// sessionFilter is optional, since only C-core has it.
func sessionFilter(cookie string) *hcmv3.HttpFilter {
	name, path, _ := strings.Cut(cookie, ":")
	filter := httpFilter("envoy.filters.http.stateful_session", &sessionv3.StatefulSession{
		SessionState: &corev3.TypedExtensionConfig{
			Name:        "envoy.http.stateful_session.cookie",
			TypedConfig: typed(&cookiev3.CookieBasedSessionState{Cookie: &httpv3.Cookie{Name: name, Path: cmp.Or(path, "/")}}),
		},
	})
	filter.IsOptional = true
	return filter
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: typed(config)}}
}
