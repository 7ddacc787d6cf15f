package server

import (
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// gcPercent is well below Go's default of 100. Little garbage is made once clients have
	// connected, so collections are rare either way, and the headroom is wasted.
	gcPercent = 40
	// leastHeadroom spares a small heap a run of collections while it grows, as when clients rush in.
	leastHeadroom = 20 << 20
)

// tuneGC also gives the runtime nine tenths of the cgroup's memory limit, and follows
// a pod that is resized in place. It leaves an operator's GOGC and GOMEMLIMIT alone.
func tuneGC(log *slog.Logger) {
	if os.Getenv("GOGC") == "" {
		paceGC(struct{}{})
	}
	if limit, err := memlimit.SetGoMemLimitWithOpts(memlimit.WithRefreshInterval(time.Minute)); limit > 0 {
		log.Info("took the memory limit from the cgroup", "bytes", limit)
	} else if err != nil {
		log.Debug("found no memory limit", "error", err)
	}
}

// paceGC sets the headroom for the next collection, and runs again after it.
func paceGC(struct{}) {
	scanned := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(scanned)
	// Below this size, the runtime's own least heap would grow with the percentage.
	size := max(4<<20, scanned[0].Value.Uint64()+scanned[1].Value.Uint64()+scanned[2].Value.Uint64())
	debug.SetGCPercent(max(gcPercent, int(100*leastHeadroom/size)))
	runtime.AddCleanup(new(*int), paceGC, struct{}{})
}
