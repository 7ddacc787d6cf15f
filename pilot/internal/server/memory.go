package server

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

const (
	// gcPercent is well below Go's default of 100. Little garbage is made once clients have
	// connected, so collections are rare either way, and the headroom is wasted.
	gcPercent = 60
	// leastHeadroom spares a small heap a run of collections.
	leastHeadroom = 20 << 20
	// bytesPerStream is about what a client keeps on the heap. No collection could free it, so it adds to the headroom.
	bytesPerStream = 32 << 10
	// streamsPerStep spaces those additions, since each stops the world.
	streamsPerStep = 64
)

// limitMemory gives the runtime nine tenths of the cgroup's memory limit, and follows
// a pod that is resized in place. It leaves an operator's GOMEMLIMIT alone.
func limitMemory(log *slog.Logger) {
	if limit, err := memlimit.SetGoMemLimitWithOpts(memlimit.WithRefreshInterval(time.Minute)); limit > 0 {
		log.Info("took the memory limit from the cgroup", "bytes", limit)
	} else if err != nil {
		log.Debug("found no memory limit", "error", err)
	}
}

// gcPacer sets how far the heap may grow between collections. It stands before an ads.Source to learn of new streams.
type gcPacer struct {
	ads.Source
	// streams is nil unless the pacer has been started.
	streams    func() int
	setPercent func(int) int

	mu sync.Mutex
	// scanned and before are the bytes and the streams at the last collection. allowed is for how many more there is room.
	scanned         uint64
	before, allowed int
}

// start leaves an operator's GOGC alone.
func (p *gcPacer) start(streams func() int) {
	if os.Getenv("GOGC") == "" {
		p.streams, p.setPercent = streams, debug.SetGCPercent
		p.followCollections()
	}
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
	headroom := max(p.scanned*gcPercent/100, leastHeadroom) + uint64(streams)*bytesPerStream
	p.setPercent(int(100 * headroom / p.scanned))
}

// Open implements ads.Source.
func (p *gcPacer) Open(ctx context.Context, node *corev3.Node, stream *ads.Stream) (ads.Session, error) {
	if p.streams != nil {
		p.streamOpened()
	}
	return p.Source.Open(ctx, node, stream)
}

// streamOpened goes by the streams that are open, so that clients which come and go gain no room.
func (p *gcPacer) streamOpened() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if more := p.streams() - p.before; more >= p.allowed+streamsPerStep {
		p.allow(more)
	}
}
