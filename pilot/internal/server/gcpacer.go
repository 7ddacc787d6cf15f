package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// headroom is how far the heap may grow between collections: by a percentage, and at least by some bytes.
type headroom struct{ percent, least uint64 }

func (h headroom) over(heap uint64) uint64 { return max(heap*h.percent/100, h.least) }

// Both are well below Go's default of 100%. Little garbage is made once clients have connected, so collections are
// rare either way, and the headroom is wasted. It rises with the clients, since an edit makes garbage for each.
var withNoStreams, withManyStreams = headroom{18, 6 << 20}, headroom{45, 20 << 20}

const (
	manyStreams = 128
	// bytesPerStream is about what a client allocates as it connects. A collection could free little of that, so it adds to the headroom.
	bytesPerStream = 44 << 10
	// streamsPerStep spaces those additions, since each stops the world.
	streamsPerStep = 64
)

// gcPacer sets how far the heap may grow between collections.
type gcPacer struct {
	streams    func() int
	setPercent func(int) int

	mu sync.Mutex
	// scanned and before are the bytes and the streams at the last collection. allowed is for how many more there is room.
	scanned         uint64
	before, allowed int
}

// paceCollections leaves an operator's GOGC alone. It must come before the server has a stream.
// Until synced is called the heap has a percentage alone, so that what the first listings keep is packed closely.
func paceCollections(server *ads.Server) (synced func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	p := &gcPacer{streams: server.Streams, setPercent: debug.SetGCPercent}
	p.setPercent(int(withManyStreams.percent))
	server.OnStream = p.streamOpened
	return p.followCollections
}

func (p *gcPacer) followCollections() {
	scanned := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(scanned)
	p.collected(scanned[0].Value.Uint64() + scanned[1].Value.Uint64() + scanned[2].Value.Uint64())
	runtime.AddCleanup(new(*int), (*gcPacer).followCollections, p)
}

func (p *gcPacer) collected(scanned uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Below this size, the runtime's own least heap would grow with the percentage.
	p.scanned, p.before = max(4<<20, scanned), p.streams()
	p.allow(0)
}

func (p *gcPacer) allow(streams int) {
	p.allowed = streams
	least, most := withNoStreams.over(p.scanned), withManyStreams.over(p.scanned)
	room := least + (most-least)*uint64(min(p.before+streams, manyStreams))/manyStreams + uint64(streams)*bytesPerStream
	p.setPercent(int(100 * room / p.scanned))
}

// streamOpened goes by the streams that are open, so that clients which come and go gain no room.
func (p *gcPacer) streamOpened() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if more := p.streams() - p.before; p.scanned > 0 && more >= p.allowed+streamsPerStep {
		p.allow(more)
	}
}
