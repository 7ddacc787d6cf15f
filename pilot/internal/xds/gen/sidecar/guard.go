package sidecar

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// guardHTTPFilters come first in each inbound HTTP chain. A change to them drains the chain's connections.
func guardHTTPFilters(resolve.Guard) []*hcmv3.HttpFilter { return nil }

// guardRouteConfigs configure those filters, by name, in the virtual host of each inbound route table.
func guardRouteConfigs(resolve.Guard) map[string]*anypb.Any { return nil }

// guardNetworkFilters come before the proxy in each inbound TCP chain.
func guardNetworkFilters(resolve.Guard) []*listenerv3.Filter { return nil }

// reviewGuard notes what a sidecar does not enforce of an object as it is written.
func reviewGuard(ir.Object, common.Notes) {}
