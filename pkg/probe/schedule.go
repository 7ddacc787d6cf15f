package probe

import (
	"context"
	"time"
)

// Schedule says how to repeat a check, as the fields of a Kubernetes readiness
// probe do. A field that is not positive takes Kubernetes's default.
type Schedule struct {
	// InitialDelay is the wait before the first run. The default is none.
	InitialDelay time.Duration
	// Period is the time from the start of one run to the next. The default is 10s.
	Period time.Duration
	// Timeout bounds each run. The default is 1s.
	Timeout time.Duration
	// SuccessThreshold is how many passes in a row mean healthy. The default is 1.
	SuccessThreshold int
	// FailureThreshold is how many failures in a row mean unhealthy. The default is 3.
	FailureThreshold int
}

// Run repeats check until ctx ends. It calls report with the first verdict and
// with each change of verdict: nil for healthy, or the latest failure. Until the
// first call, treat the target as unhealthy. No run starts while report is running.
func (s Schedule) Run(ctx context.Context, check Check, report func(error)) {
	check = Within(positiveOr(s.Timeout, time.Second), check)
	threshold := map[bool]int{true: positiveOr(s.SuccessThreshold, 1), false: positiveOr(s.FailureThreshold, 3)}
	select {
	case <-time.After(s.InitialDelay):
	case <-ctx.Done():
		return
	}
	ticker := time.NewTicker(positiveOr(s.Period, 10*time.Second))
	defer ticker.Stop()

	var (
		decided, healthy bool
		passing          bool // what the latest runs, streak of them, agree on
		streak           int
	)
	for {
		err := check(ctx)
		if ctx.Err() != nil {
			return
		}
		if passed := err == nil; passed != passing {
			passing, streak = passed, 0
		}
		streak++
		if streak == threshold[passing] && (!decided || healthy != passing) {
			decided, healthy = true, passing
			report(err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func positiveOr[T int | time.Duration](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}
