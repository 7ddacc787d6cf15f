package etcd

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// maxFaults is how many keys have findings at one time.
	maxFaults = 100
	// Each new finding is a line in the log, so after a burst they come one by one.
	faultBurst    = 2 * maxFaults
	faultInterval = 10 * time.Second
)

// faults reports the keys that have findings, within limits that no writer to etcd can pass.
type faults struct {
	findings      *model.Findings
	shown, hidden map[entry][]model.Finding
	pace          *rate.Limiter
	// overflowing is set while a finding says that some are hidden.
	overflowing bool
}

func newFaults(findings *model.Findings) *faults {
	return &faults{
		findings: findings, shown: map[entry][]model.Finding{}, hidden: map[entry][]model.Finding{},
		pace: rate.NewLimiter(rate.Every(faultInterval), faultBurst),
	}
}

func (e entry) owner() string { return fmt.Sprintf("etcd/%v/%s", e.source, e.key) }

// set replaces a key's findings. New ones appear at the next publish.
func (f *faults) set(e entry, findings []model.Finding) {
	if old, shown := f.shown[e]; shown {
		if slices.Equal(old, findings) {
			return
		}
		delete(f.shown, e)
		f.findings.Set(e.owner())
	}
	if len(findings) == 0 {
		delete(f.hidden, e)
	} else {
		f.hidden[e] = findings
	}
}

// keepOnly drops the findings of the keys that are not in a listing.
func (f *faults) keepOnly(listing map[entry]record) {
	for _, faulty := range []map[entry][]model.Finding{f.shown, f.hidden} {
		for e := range faulty {
			if _, listed := listing[e]; !listed {
				f.set(e, nil)
			}
		}
	}
}

func (f *faults) publish(now time.Time) {
	for e, findings := range f.hidden {
		if len(f.shown) >= maxFaults || !f.pace.AllowN(now, 1) {
			break
		}
		delete(f.hidden, e)
		f.shown[e] = findings
		f.findings.Set(e.owner(), findings...)
	}
	const owner = "etcd/overflow"
	switch overflowing := len(f.hidden) > 0; {
	case overflowing && !f.overflowing:
		f.overflowing = true
		f.findings.Set(owner, model.Finding{
			Severity: model.Error, Object: model.ObjectRef{Kind: "Etcd"},
			Cause:  fmt.Sprintf("more than %d keys are faulty, or faulty keys come faster than they are reported", maxFaults),
			Effect: "the others are treated alike, and get their findings as these are mended",
		})
	case !overflowing && f.overflowing && f.pace.AllowN(now, 1): // Or else it would flap with one key.
		f.overflowing = false
		f.findings.Set(owner)
	}
}
