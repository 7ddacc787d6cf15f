//go:build interop

package sidecar

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// check judges a run of outcomes.
type check func([]outcome) error

// expect waits until a run of calls passes all the checks.
func expect(t *testing.T, c call, checks ...check) {
	t.Helper()
	expectOf(t, 8, c, checks...)
}

// expectOf is expect for a run of n calls.
func expectOf(t *testing.T, n int, c call, checks ...check) {
	t.Helper()
	lab.Eventually(t, func() error {
		outcomes := make([]outcome, n)
		for i := range outcomes {
			outcomes[i] = c()
		}
		for _, check := range checks {
			if err := check(outcomes); err != nil {
				return err
			}
		}
		return nil
	})
}

// each wants every outcome to be as described.
func each(description string, holds func(outcome) bool) check {
	return func(outcomes []outcome) error {
		for _, o := range outcomes {
			if !holds(o) {
				return fmt.Errorf("want %s, got %s", description, o)
			}
		}
		return nil
	}
}

func (o outcome) ok() bool {
	return o.Err == nil && o.Pod != "" && (o.Status == 0 || o.Status == http.StatusOK)
}

// answered wants the application's answer, with no error.
var answered = each("an answer", outcome.ok)

// answeredBy wants answers from exactly these pods.
func answeredBy(pods ...string) check {
	return func(outcomes []outcome) error {
		if err := answered(outcomes); err != nil {
			return err
		}
		counts := map[string]int{}
		for _, o := range outcomes {
			counts[o.Pod]++
		}
		if !slices.Equal(slices.Sorted(maps.Keys(counts)), slices.Sorted(slices.Values(pods))) {
			return fmt.Errorf("want answers from %q, got %v", pods, counts)
		}
		return nil
	}
}

// refused wants no answer of any kind.
var refused = each("a failure", func(o outcome) bool { return o.Err != nil })

func withStatus(status int) check {
	return each(fmt.Sprint("the status ", status), func(o outcome) bool { return o.Status == status })
}

// sawHeader wants the application to have seen a header with this value, or none for "".
func sawHeader(name, value string) check {
	return each(fmt.Sprintf("%s: %q at the application", name, value), func(o outcome) bool { return o.Pod != "" && o.Header.Get(name) == value })
}

func sawProtocol(protocol string) check {
	return each(protocol+" at the application", func(o outcome) bool { return o.Protocol == protocol })
}

// peer returns the caller's SPIFFE id, as the server's sidecar passed it on. It is "" without mutual TLS.
func (o outcome) peer() string {
	_, uri, _ := strings.Cut(o.Header.Get("X-Forwarded-Client-Cert"), "URI=")
	id, _, _ := strings.Cut(uri, ";")
	return id
}

// calledBy wants HTTP requests to have come over mutual TLS from a pod's identity.
func calledBy(p *pod) check {
	id := "spiffe://cluster.local/ns/" + p.Namespace + "/sa/" + p.Spec.ServiceAccountName
	return each("the peer "+id, func(o outcome) bool { return o.peer() == id })
}
