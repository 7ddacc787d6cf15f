package gen

import (
	"sync"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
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
		encoded, err = deterministic.Marshal(&routev3.VirtualHost{Routes: []*routev3.Route{route(key.rule, key.port, key.proxyless)}})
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
