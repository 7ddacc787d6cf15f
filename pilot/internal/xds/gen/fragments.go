package gen

import (
	"sync"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/grpc"
)

const (
	// manyRules is the length from which a route table is joined from fragments.
	manyRules = 32
	// generationBytes holds the largest table, with room for its keys.
	generationBytes = 8 << 20
	fragmentBytes   = 256
)

// fragments keeps the encoded routes of large tables, so that an edit encodes only those that it changed,
// and a table that merely warms a cluster none. It never changes a result.
var fragments fragmentCache

type fragmentKey struct {
	rule      resolve.RouteRule
	port      uint16
	proxyless bool
}

// fragmentCache forgets what goes unused while a generation fills.
type fragmentCache struct {
	mu          sync.Mutex
	recent, old map[fragmentKey][]byte
	recentBytes int
}

func (c *fragmentCache) get(key fragmentKey) (encoded []byte, err error) {
	c.mu.Lock()
	encoded, isRecent := c.recent[key]
	if !isRecent {
		encoded = c.old[key]
	}
	c.mu.Unlock()
	if isRecent {
		return encoded, nil
	}
	if encoded == nil {
		encoded, err = deterministic.Marshal(&routev3.VirtualHost{Routes: []*routev3.Route{key.route()}})
	}
	if err == nil {
		c.put(key, encoded)
	}
	return encoded, err
}

func (c *fragmentCache) put(key fragmentKey, encoded []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil || c.recentBytes > generationBytes {
		c.old, c.recent, c.recentBytes = c.recent, map[fragmentKey][]byte{}, 0
	}
	c.recent[key] = encoded
	c.recentBytes += fragmentBytes + len(encoded)
}

func (k fragmentKey) route() *routev3.Route {
	if k.proxyless {
		return grpc.Route(k.rule)
	}
	return envoy.Route(k.rule, k.port)
}

// emptyTable is a route configuration with one virtual host, which lacks its routes.
func emptyTable(v resolve.Route) *routev3.RouteConfiguration {
	if v.Proxyless {
		return common.RouteTable(v.Name)
	}
	return envoy.RouteTable(v)
}

func routeTable(v resolve.Route) *routev3.RouteConfiguration {
	table := emptyTable(v)
	host := table.GetVirtualHosts()[0]
	for _, rule := range common.Rules(v) {
		host.Routes = append(host.Routes, fragmentKey{rule, v.Name.Port, v.Proxyless}.route())
	}
	return table
}

// appendRoutes gives the bytes of routeTable. Protobuf writes a message's unknown fields last, and so are its routes.
func appendRoutes(buffer []byte, v resolve.Route) ([]byte, error) {
	rules := common.Rules(v)
	if len(rules) < manyRules {
		return deterministic.MarshalAppend(buffer, routeTable(v))
	}
	var routes []byte
	for _, rule := range rules {
		fragment, err := fragments.get(fragmentKey{rule, v.Name.Port, v.Proxyless})
		if err != nil {
			return nil, err
		}
		routes = append(routes, fragment...)
	}
	table := emptyTable(v)
	table.GetVirtualHosts()[0].ProtoReflect().SetUnknown(routes)
	return deterministic.MarshalAppend(buffer, table)
}
