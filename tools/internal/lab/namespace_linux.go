package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// dieWithParent has the kernel kill a child when the thread that started it
// ends, so the caller must hold its thread for as long as the child runs.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// asInit makes a process the first of a PID namespace, so that its children end with it.
func asInit(attr *syscall.SysProcAttr) { attr.Cloneflags |= syscall.CLONE_NEWPID }

const usersAdvice = `Pods with sidecars need several users. Run the tests as root, or install newuidmap (Debian's package uidmap)
and util-linux 2.38 or later, and give your user 65536 ids in /etc/subuid and /etc/subgid.`

func inNewNamespace(program string, args []string) (*exec.Cmd, error) {
	if hasUsers && os.Getuid() != 0 {
		// Only newuidmap may map ids that are not one's own.
		flags := []string{"--user", "--net", "--map-auto", "--map-root-user"}
		if _, err := output(exec.Command("unshare", slices.Concat(flags, []string{"setpriv", "--reuid=65532", "true"})...)); err != nil {
			return nil, fmt.Errorf("%w%s", err, usersAdvice)
		}
		cmd := exec.Command("unshare", slices.Concat(flags, []string{program}, args)...)
		cmd.SysProcAttr = dieWithParent()
		return cmd, nil
	}
	ids := 1
	if hasUsers {
		ids = 1 << 16
	}
	attr := dieWithParent()
	attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: ids}}
	attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: ids}}
	attr.GidMappingsEnableSetgroups = hasUsers
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = attr
	return cmd, nil
}

// enter calls open on a thread that is in the pod's network and acts as a user. Sockets that it opens stay so.
func (n podNetwork) enter(uid int64, open func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // It stays locked, so that the thread ends with the goroutine.
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot end. While it is held, the next try gets another.
			defer runtime.UnlockOSThread()
			done <- n.enter(uid, open)
			return
		}
		err := joinNetwork(n.pid)
		if err == nil && hasUsers {
			err = unix.Setfsuid(int(uid))
		}
		if err == nil {
			err = open()
		}
		done <- err
	}()
	return <-done
}

func joinNetwork(pid string) error {
	namespace, err := os.Open("/proc/" + pid + "/ns/net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
}

// configureNetwork makes every address of the pod ranges a local one.
func configureNetwork() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	// Only a new namespace has its loopback down. Never touch the host's routes.
	if lo.Attrs().Flags&net.FlagUp != 0 {
		return errors.New("this is not a new namespace; unset " + runDirEnv)
	}
	if err := netlink.LinkSetUp(lo); err != nil {
		return fmt.Errorf("bring lo up: %w", err)
	}
	local := []netip.Prefix{podsV6, servicesV6}
	if mainFamily == IPv4 {
		local = append(local, podsV4, servicesV4)
	} else if err := netlink.AddrDel(lo, &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(127, 0, 0, 1), Mask: net.CIDRMask(8, 32)}}); err != nil {
		return fmt.Errorf("take IPv4 off lo: %w", err)
	}
	for _, prefix := range local {
		err := netlink.RouteAdd(&netlink.Route{
			LinkIndex: lo.Attrs().Index,
			Dst:       &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())},
			Table:     syscall.RT_TABLE_LOCAL,
			Type:      syscall.RTN_LOCAL,
			Scope:     netlink.SCOPE_HOST,
		})
		if err != nil {
			return fmt.Errorf("route %s: %w", prefix, err)
		}
	}
	// Unlike IPv4, IPv6 does not let a socket bind an address that is local only by route.
	return os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0)
}
