package sidecar

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// connectionManager proxies HTTP by a route table, through some filters and then the router.
func connectionManager(statPrefix, routes string, settings ir.SidecarSettings, filters ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:     statPrefix,
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: routes, ConfigSource: routeSource()}},
		HttpFilters:    append(filters, httpFilterNamed("envoy.filters.http.router", &routerv3.Router{})),
		UpgradeConfigs: []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		// A stream may be silent for as long as its application likes.
		StreamIdleTimeout:            durationpb.New(0),
		HttpProtocolOptions:          &corev3.Http1ProtocolOptions{AcceptHttp_10: true},
		NormalizePath:                wrapperspb.Bool(settings.Paths != ir.RawPaths),
		MergeSlashes:                 settings.Paths == ir.MergeSlashes || settings.Paths == ir.DecodeSlashes,
		PathWithEscapedSlashesAction: hcmv3.HttpConnectionManager_KEEP_UNCHANGED,
	}
	if settings.Paths == ir.DecodeSlashes {
		manager.PathWithEscapedSlashesAction = hcmv3.HttpConnectionManager_UNESCAPE_AND_FORWARD
	}
	return manager
}

func routeSource() *corev3.ConfigSource {
	source := common.ADSSource()
	source.InitialFetchTimeout = durationpb.New(0) // A listener without its routes would answer 404.
	return source
}

func httpFilterNamed(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: common.Typed(config)}}
}
