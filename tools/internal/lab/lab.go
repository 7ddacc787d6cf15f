// Package lab starts real servers and clients around the built pilotd: etcd,
// kube-apiserver, gRPC backends, stock grpc-go and a protocol-level xDS client.
//
// Everything runs in a network namespace made by [Main], where pod addresses
// are local and no other host can be reached. Whatever is started with a [T]
// stops when that T ends, and a helper that cannot do its job fails the T.
//
//	func TestMain(m *testing.M) { lab.Main(m) }
//
//	func TestEcho(t *testing.T) {
//		t.Parallel()
//		ns := lab.NewNamespace(t)
//		a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
//		ns.Deploy("echo", a, b)
//		ns.StartPilot().Dial(t, ns.Target("echo")).Expect(a, b)
//	}
package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// T is the part of testing.TB that the lab needs, so that a program can supply its own.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// patience bounds every wait. It only has to tell "never" from a busy machine.
const patience = 90 * time.Second

// Eventually polls check until it returns nil, and fails t with the last error if it never does.
// A duration in $LAB_PATIENCE makes it give up sooner, for work on a test that fails.
func Eventually(t T, check func() error) {
	t.Helper()
	limit, err := time.ParseDuration(cmp.Or(os.Getenv("LAB_PATIENCE"), patience.String()))
	Must(t, err)
	Must(t, pollFor(limit, check))
}

// Must fails t if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// hopeless ends a poll early.
type hopeless struct{ error }

func poll(check func() error) error { return pollFor(patience, check) }

func pollFor(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if _, stop := err.(hopeless); stop || err == nil { //nolint:errorlint // never wrapped
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still after %v: %w", limit, err)
		}
		time.Sleep(pause)
	}
}

// sameNames compares two lists without regard to order.
func sameNames(what string, got, want []string) error {
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %q, want %q", what, got, want)
	}
	return nil
}
