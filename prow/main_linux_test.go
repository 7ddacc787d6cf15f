// Package prow tests the kind scripts without Docker; docs/testing.md says what that proves.
package prow

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

// kindplanEnv names the built helper, and marks the copy of the tests that runs in the namespace.
const kindplanEnv = "KINDPLAN"

// The tests run as root of a new user and network namespace, so they need no rights and reach no other host.
func TestMain(m *testing.M) {
	if os.Getenv(kindplanEnv) != "" {
		os.Exit(m.Run())
	}
	if err := runIsolated(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runIsolated() error {
	dir, err := os.MkdirTemp("", "prow")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kindplan := filepath.Join(dir, "kindplan")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", kindplan, "./internal/kindplan").CombinedOutput(); err != nil {
		return fmt.Errorf("build kindplan: %w\n%s", err, out)
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), kindplanEnv+"="+kindplan)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Pdeathsig:   syscall.SIGKILL,
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("enter a user namespace; see docs/testing.md: %w", err)
	}
	return cmd.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath("../out/tools/bin/" + name)
	if err != nil {
		t.Fatalf(`%v; "tools/install.sh helm coredns iproute2" installs it`, err)
	}
	return path
}
