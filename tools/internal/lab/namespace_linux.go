package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"
)

// dieWithParent has the kernel kill a child when the thread that started it
// ends, so the caller must hold its thread for as long as the child runs.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

func inNewNamespace() *syscall.SysProcAttr {
	attr := dieWithParent()
	attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	return attr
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
