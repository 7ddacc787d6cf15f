package server

import (
	"log/slog"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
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
