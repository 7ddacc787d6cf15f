package multicluster

import (
	"errors"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

func TestElectionPrefersUsableThenOldThenByName(t *testing.T) {
	inOrder := []claim{
		{secret: kubeclient.Key{Name: "z"}, created: time.Unix(2, 0)},
		{secret: kubeclient.Key{Name: "b"}, created: time.Unix(3, 0)},
		{secret: kubeclient.Key{Name: "c"}, created: time.Unix(3, 0)},
		{secret: kubeclient.Key{Name: "a"}, created: time.Unix(1, 0), refusal: errors.New("refused")},
	}
	secrets := map[kubeclient.Key][]claim{}
	for _, c := range inOrder {
		c.cluster = "west"
		secrets[c.secret] = []claim{c}
	}
	for _, want := range inOrder {
		winners, findings := elect(secrets, "east")
		if got := winners["west"].secret; got != want.secret {
			t.Errorf("%v won, want %v", got, want.secret)
		}
		if wantFindings := max(1, len(secrets)-1); len(findings) != wantFindings {
			t.Errorf("got %v, want %d findings", findings, wantFindings)
		}
		delete(secrets, want.secret)
	}
}
