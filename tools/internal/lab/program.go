package lab

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
)

// Pilotd returns the path of the pilotd that Main built.
func Pilotd() string { return provided("pilotd") }

// Program is any server that a tool starts and measures.
type Program struct {
	proc process
}

// StartProgram starts an executable in a folder of its own, and waits until readyURL, if any, answers 200.
func StartProgram(t T, path string, args, env []string, readyURL string) *Program {
	t.Helper()
	p := &Program{process{name: path, args: args, env: env, dir: t.TempDir()}}
	p.proc.endWith(t)
	Must(t, p.proc.start())
	if readyURL != "" {
		Must(t, p.proc.await(func() error { return httpOK(readyURL) }))
	}
	return p
}

// PID returns the process id.
func (p *Program) PID() int { return p.proc.cmd.Process.Pid }

// Log returns what it has printed.
func (p *Program) Log() string { return p.proc.log.String() }

// Tool is a T for programs other than tests.
type Tool struct {
	ctx      context.Context
	cleanups []func()
	failed   atomic.Bool
}

// RunTool calls body and then its cleanups, and reports whether all went well.
func RunTool(body func(T)) bool {
	ctx, cancel := context.WithCancel(context.Background())
	t := &Tool{ctx: ctx}
	// Fatalf ends a goroutine, so each part gets its own.
	run := func(part func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			part()
		}()
		<-done
	}
	run(func() { body(t) })
	cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		run(cleanup)
	}
	return !t.Failed()
}

// Helper implements T.
func (*Tool) Helper() {}

// Context implements T.
func (t *Tool) Context() context.Context { return t.ctx }

// Cleanup implements T.
func (t *Tool) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

// Failed implements T.
func (t *Tool) Failed() bool { return t.failed.Load() }

// TempDir implements T. Main removes the folder.
func (t *Tool) TempDir() string {
	dir, err := os.MkdirTemp(provided(""), "tool-")
	Must(t, err)
	return dir
}

// Logf implements T.
func (*Tool) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf implements T.
func (t *Tool) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf("FAILED: "+format, args...)
}

// Fatalf implements T.
func (t *Tool) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}
