//go:build unix

package probe_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pkg/probe"
)

func TestExec(t *testing.T) {
	expectCause(t, probe.Exec("true"), "")
	expectCause(t, probe.Exec("sh", "-c", "sleep 1 &"), "")
	expectCause(t, probe.Exec("sh", "-c", "echo warming up >&2; exit 3"), `exit status 3: "warming up"`)
	expectCause(t, probe.Exec("no such program"), "not found")
	if err := probe.Exec("sh", "-c", "seq 100000; false")(t.Context()); err == nil || len(err.Error()) > 2000 {
		t.Errorf("a long output gave %.100v", err)
	}
}

func TestExecKillsTheChildrenToo(t *testing.T) {
	// The child holds a pipe open for as long as it lives.
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- probe.Exec("sh", "-c", `sleep 60 > "$0" & wait`, path)(ctx) }()
	pipe, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	_ = pipe.SetReadDeadline(time.Now().Add(30 * time.Second)) // not every system can
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}
