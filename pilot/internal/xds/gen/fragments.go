package gen

import (
	"sync"

	"github.com/cespare/xxhash/v2"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/sidecar"
)

const (
	// manyRules is the length from which a route table is joined from fragments.
	manyRules = 32
	// generationBytes holds the largest table, with room for its keys.
	generationBytes = 8 << 20
	fragmentBytes   = 256
)

// fragments keeps the encoded routes of large tables, so that an edit encodes only those that it changed,
// and a table that merely prefetches a cluster none. It never changes a result.
var fragments fragmentCache

// fragmentKey is a group of virtual hosts, or else one route.
type fragmentKey struct {
	hosts     resolve.HostGroup
	rule      resolve.RouteRule
	port      uint16
	proxyless bool
}

// container returns the message that the fragment goes into, with nothing else in it.
func (key fragmentKey) container() proto.Message {
	if !key.hosts.Hosts.Empty() {
		return &routev3.RouteConfiguration{VirtualHosts: sidecar.VirtualHosts(key.hosts)}
	}
	return &routev3.VirtualHost{Routes: []*routev3.Route{route(key.rule, key.port, key.proxyless)}}
}

func (key fragmentKey) encode() (xds.Fragment, error) {
	bytes, err := deterministic.Marshal(key.container())
	return xds.Fragment{Bytes: bytes, Hash: xxhash.Sum64(bytes)}, err
}

// fragmentCache forgets what goes unused while a generation fills.
type fragmentCache struct {
	mu          sync.Mutex
	recent, old map[fragmentKey]xds.Fragment
	recentBytes int
}

func (c *fragmentCache) get(key fragmentKey) (encoded xds.Fragment, err error) {
	c.mu.Lock()
	encoded, isRecent := c.recent[key]
	if !isRecent {
		encoded = c.old[key]
	}
	c.mu.Unlock()
	if isRecent {
		return encoded, nil
	}
	if encoded.Bytes == nil {
		encoded, err = key.encode()
	}
	if err == nil {
		c.put(key, encoded)
	}
	return encoded, err
}

func (c *fragmentCache) put(key fragmentKey, encoded xds.Fragment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil || c.recentBytes > generationBytes {
		c.old, c.recent, c.recentBytes = c.recent, map[fragmentKey]xds.Fragment{}, 0
	}
	c.recent[key] = encoded
	c.recentBytes += fragmentBytes + len(encoded.Bytes)
}
