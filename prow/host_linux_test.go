package prow

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// host is a thread in a network namespace of its own. What it opens or starts is in there too.
type host struct {
	t      *testing.T
	thread int
	jobs   chan func()
}

func newHost(t *testing.T) *host {
	t.Helper()
	h := &host{t: t, jobs: make(chan func())}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		for job := range h.jobs {
			job()
		}
	}()
	t.Cleanup(func() { close(h.jobs) })
	must(t, h.do(func() error {
		h.thread = syscall.Gettid()
		if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
			return err
		}
		// Checking for duplicates would keep each IPv6 address out of use for a second.
		return os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0)
	}))
	h.run("link set lo up", "ip", "-batch", "-")
	return h
}

// This keeps hosts off the main thread, which cannot end.
func init() { runtime.LockOSThread() }

func (h *host) do(job func() error) error {
	done := make(chan error)
	h.jobs <- func() { done <- job() }
	return <-done
}

func (h *host) run(input, program string, args ...string) {
	h.t.Helper()
	cmd := exec.Command(tool(h.t, program), args...)
	cmd.Stdin = strings.NewReader(input + "\n")
	must(h.t, h.do(func() error {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s\nfor the input:\n%s", cmd, err, out, input)
		}
		return nil
	}))
}

func (h *host) listen(network, address string) (listener net.Listener) {
	h.t.Helper()
	must(h.t, h.do(func() (err error) {
		listener, err = net.Listen(network, address)
		return err
	}))
	h.t.Cleanup(func() { listener.Close() })
	return listener
}

func (h *host) dial(dialer net.Dialer, network, address string) (conn net.Conn, err error) {
	err = h.do(func() (err error) {
		conn, err = dialer.Dial(network, address)
		return err
	})
	return conn, err
}
