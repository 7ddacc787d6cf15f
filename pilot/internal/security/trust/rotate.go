package trust

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

const (
	pollInterval = time.Second / 2
	// goodPolls in a row keep a workload that was between two replicas from going unseen.
	goodPolls      = 3
	reportInterval = 5 * time.Second
	mostShown      = 5
)

// Rotator takes a Rotation from stage to stage, each time that the mesh has caught up.
type Rotator struct {
	*ca.Rotation
	// Progress returns that of every replica.
	Progress func() []Progress
	Patience
	Say func(line string)
}

// Forward goes on from wherever the stores are. newCAs is as for Rotation.Choose.
func (r Rotator) Forward(ctx context.Context, newCAs []string, until ca.Stage) error {
	least, furthest := r.Stages()
	if err := checkTogether(least, furthest); err != nil {
		return err
	}
	if furthest > until {
		return fmt.Errorf("the rotation is past that stage, at %q", furthest)
	}
	if err := r.Choose(newCAs); err != nil {
		return err
	}
	// A store reaches a stage only once all have caught up with the one before, so the others may follow at once.
	for stage := furthest; stage <= until; stage++ {
		if err := r.settle(ctx, stage, r.Advance); err != nil {
			return err
		}
	}
	return nil
}

// Undo goes back to the old root alone.
func (r Rotator) Undo(ctx context.Context) error {
	least, furthest := r.Stages()
	switch err := checkTogether(least, furthest); {
	case err != nil:
		return err
	case furthest == ca.OldAlone:
		return errors.New("no rotation is under way")
	case furthest == ca.DropOld:
		return errors.New("a cluster has dropped the old root already; finish the rotation")
	}
	// Every workload trusts both roots while any store signs with the new, so leaving that stage needs no wait.
	for stage := min(least, ca.TrustBoth); stage >= ca.OldAlone; stage-- {
		if err := r.settle(ctx, stage, r.Retreat); err != nil {
			return err
		}
	}
	return nil
}

func checkTogether(least, furthest ca.Stage) error {
	if furthest-least > 1 {
		return fmt.Errorf("one cluster is at %q and another at %q; name the same clusters as when the rotation began", least, furthest)
	}
	return nil
}

func (r Rotator) settle(ctx context.Context, stage ca.Stage, move func(context.Context, ca.Stage) error) error {
	if err := move(ctx, stage); err != nil {
		return err
	}
	r.Say(fmt.Sprintf("stage %d: %s", stage, stage))
	advice := "the same command resumes from here"
	if stage == ca.OldAlone || stage == ca.DropOld {
		advice = "no rotation is under way: the stage is stored, and running the command again would begin one"
	}
	var awaited, said []string
	for good, saidAt := 0, time.Now(); good < goodPolls; {
		select {
		case <-ctx.Done():
			r.sayAwaited(awaited)
			return fmt.Errorf("%w; calls go on as they are, and %s", context.Cause(ctx), advice)
		case <-time.After(pollInterval):
		}
		if awaited, good = r.Awaited(r.Progress(), r.States()), good+1; len(awaited) > 0 {
			good = 0
		}
		if time.Since(saidAt) > reportInterval && !slices.Equal(awaited, said) {
			r.sayAwaited(awaited)
			said, saidAt = awaited, time.Now()
		}
	}
	r.Say("  all have caught up")
	return nil
}

func (r Rotator) sayAwaited(awaited []string) {
	for _, line := range awaited[:min(len(awaited), mostShown)] {
		r.Say("  waiting for " + line)
	}
	if len(awaited) > mostShown {
		r.Say(fmt.Sprintf("  and for %d more", len(awaited)-mostShown))
	}
}
