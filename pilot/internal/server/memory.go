package server

import (
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// gcPercent is well below Go's default of 100. Little garbage is made once clients have
// connected, so collections are rare either way, and the headroom is wasted.
const gcPercent = 40

// tuneGC also gives the runtime nine tenths of the cgroup's memory limit, and follows
// a pod that is resized in place. It leaves an operator's GOGC and GOMEMLIMIT alone.
func tuneGC(log *slog.Logger) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if limit, err := memlimit.SetGoMemLimitWithOpts(memlimit.WithRefreshInterval(time.Minute)); limit > 0 {
		log.Info("took the memory limit from the cgroup", "bytes", limit)
	} else if err != nil {
		log.Debug("found no memory limit", "error", err)
	}
}
