package ads

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/status"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestSuspectsAreRetriedAfterAnACKAndApartFromChanges(t *testing.T) {
	l := &watchState{typ: xds.Cluster, delta: true, wildcard: true, disputed: true, entries: map[string]*entry{}}
	put := func(name, content string) { l.put(name, NewResource(xds.Cluster, name, []byte(content)), time.Time{}) }
	send := func() bool { return l.respond(func(string) {}) != nil }
	answer := func(rejection *status.Status, want ...string) {
		t.Helper()
		verdict, _ := l.judgedBy(&request{nonce: []byte(l.nonce), rejection: rejection})
		slices.Sort(verdict.Names)
		if !slices.Equal(verdict.Names, want) {
			t.Fatalf("the response held %q, want %q", verdict.Names, want)
		}
	}
	cut := &status.Status{Message: "too much...(truncated)"}

	put("suspect", "1")
	send()
	answer(nil, "suspect")
	put("suspect", "2")
	send()
	answer(cut, "suspect")
	if send() {
		t.Fatal("a NACK led to a retry")
	}

	put("first", "1")
	send()
	put("second", "1")
	answer(nil, "first")
	send()
	answer(nil, "second")
	send()
	answer(nil, "suspect")
	if send() || len(l.suspects) > 0 {
		t.Errorf("an accepted resource is still retried; the suspects are %v", l.suspects)
	}
}
