package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// The outer process hands these to its copy in the namespace.
const (
	runDirEnv = "PILOTD_LAB_DIR"
	rootEnv   = "PILOTD_LAB_MODULE"
)

// hasUsers is set under [MainWithUsers].
var hasUsers bool

// Main builds the binaries, runs the program again in a new user and network
// namespace, calls m.Run there, and exits with its result. Call it from TestMain.
func Main(m interface{ Run() int }) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		code = 1
	}
	os.Exit(code)
}

// MainIPv6Only is [Main] in a namespace that has no IPv4 address, not even on loopback.
func MainIPv6Only(m interface{ Run() int }) {
	mainFamily = IPv6
	Main(m)
}

// MainWithUsers is [Main] or [MainIPv6Only], by family, in a namespace with 65536 users in place of one.
// There a [Kubelet] runs each container as its own user, with its own capabilities.
func MainWithUsers(m interface{ Run() int }, family Family) {
	mainFamily, hasUsers = family, true
	Main(m)
}

func run(m interface{ Run() int }) (int, error) {
	if os.Getenv(runDirEnv) != "" {
		if err := configureNetwork(); err != nil {
			return 0, fmt.Errorf("set up the network namespace: %w\n%s", err, namespaceAdvice)
		}
		if hasUsers {
			syscall.Umask(0o022) // A container's user must be able to read its files.
		}
		return m.Run(), nil
	}
	root, err := moduleDir("github.com/pilotd/pilotd")
	if err != nil {
		return 0, err
	}
	dir, err := newRunDir(root)
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if err := provide(root, dir); err != nil {
		return 0, err
	}
	return runIsolated(runDirEnv+"="+dir, rootEnv+"="+root)
}

const namespaceAdvice = `The lab needs Linux with IPv6 and unprivileged user namespaces ("unshare -Urn true" must work).
On Ubuntu 24.04 and later: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`

func runIsolated(env ...string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd, err := inNewNamespace(self, os.Args[1:])
	if err != nil {
		return 0, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// A proxy named in the environment is out of reach in there.
	cmd.Env = append(append(os.Environ(), "NO_PROXY=*", "no_proxy=*"), env...)

	// Outlive the copy, to remove its files.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	runtime.LockOSThread() // see dieWithParent
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("enter a network namespace: %w\n%s", err, namespaceAdvice)
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // fails only once the copy is gone
		}
	}()
	err = cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}
