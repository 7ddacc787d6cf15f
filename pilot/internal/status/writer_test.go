package status

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/config"
)

func TestWhatAReplicaInDoubtLeavesAlone(t *testing.T) {
	var none config.Condition
	passed, failed := config.Condition{Status: "True", ObservedGeneration: 1}, config.Condition{Status: "False", ObservedGeneration: 1}
	for name, tc := range map[string]struct {
		written, wanted config.Condition
		generation      int64
		want            bool
	}{
		"a removal":         {failed, none, 1, true},
		"a pass":            {failed, passed, 1, true},
		"other findings":    {failed, config.Condition{Status: "False", Reason: "Unusable", ObservedGeneration: 1}, 1, true},
		"a first condition": {none, failed, 1, false},
		"a new failure":     {passed, failed, 1, false},
		"an edited object":  {failed, none, 2, false},
	} {
		if got := takesBack(tc.written, tc.wanted, tc.generation); got != tc.want {
			t.Errorf("%s is held back: %v, want %v", name, got, tc.want)
		}
	}
}

func TestIstiodIsLookedForEveryTenSeconds(t *testing.T) {
	var (
		s      sighting
		looked []int
	)
	start := time.Now()
	for second := range 35 {
		shared, err := s.current(start.Add(time.Duration(second)*time.Second), func() (bool, error) {
			if looked = append(looked, second); second == 20 {
				return false, errors.New("no answer")
			}
			return second >= 5 && second < 25, nil
		})
		if (err != nil) != (second == 20) || err == nil && shared != (second >= 10 && second < 31) {
			t.Errorf("after %d s: %v, %v", second, shared, err)
		}
	}
	if want := []int{0, 10, 20, 21, 31}; !slices.Equal(looked, want) {
		t.Errorf("it looked after %v s, want %v", looked, want)
	}
}
