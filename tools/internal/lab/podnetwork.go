package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strconv"
	"sync/atomic"
)

// podNetwork is a network namespace with an address in each of its families, routed through the lab's own.
type podNetwork struct {
	ips []netip.Addr
	// pid names the process that holds the namespace.
	pid string
}

var lastPodNetwork atomic.Uint32

// wirePod takes the holder's pid and the name of the lab's end, then for each family the gateway, the pod's address and the prefix length.
const wirePod = `echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
no_dad='echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
sh -c "$no_dad"
pid=$1 link=$2; shift 2
nsenter --target "$pid" --net sh -ec "$no_dad; echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start"
"$0" link add "$link" up type veth peer name eth0 netns "$pid"
while [ $# -gt 0 ]; do
	"$0" address add "$1/$3" dev "$link"
	printf '%s\n' 'link set lo up' "address add $2/$3 dev eth0" 'link set eth0 up' "route add default via $1" |
		nsenter --target "$pid" --net "$0" -batch -
	shift 3
done`

func newPodNetwork(t T, families []Family) podNetwork {
	t.Helper()
	if len(families) == 0 {
		families = []Family{mainFamily}
	}
	n := lastPodNetwork.Add(1)
	network := podNetwork{pid: holdNamespace(t, "--net", "true")}
	args := []string{"-ec", wirePod, FindTool(t, "ip"), network.pid, fmt.Sprint("pod", n)}
	for _, family := range families {
		subnet := netip.MustParsePrefix(fmt.Sprintf("10.244.%d.%d/30", n/64, n%64*4))
		if family == IPv6 {
			subnet = netip.MustParsePrefix(fmt.Sprintf("fd00:10:244:%x::/64", n))
		}
		gateway := subnet.Addr().Next()
		network.ips = append(network.ips, gateway.Next())
		args = append(args, gateway.String(), gateway.Next().String(), strconv.Itoa(subnet.Bits()))
	}
	_, err := output(exec.Command("sh", args...))
	Must(t, err)
	return network
}

// Dial connects from inside the pod as its first container's user, so that the pod's capture rules apply.
// Names are those of the cluster's DNS. It fits http.Transport.DialContext.
func (p *RunningPod) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return p.DialAs(ctx, p.userOf(p.Spec.Containers[0]), network, address)
}

// DialAs is Dial as another user.
func (p *RunningPod) DialAs(ctx context.Context, uid int64, network, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips := p.resolve(host)
	if len(ips) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	var errs []error
	for _, ip := range ips {
		// Given an address, the dialer opens its socket on the caller's thread.
		err := p.network.enter(uid, func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip.String(), port))
			return err
		})
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// DialUnix is Dial for an abstract socket.
func (p *RunningPod) DialUnix(name string) (conn net.Conn, err error) {
	err = p.network.enter(p.userOf(p.Spec.Containers[0]), func() (err error) {
		conn, err = net.Dial("unix", name)
		return err
	})
	return conn, err
}

// Listen opens a TCP port inside the pod until the test ends, for a server that runs in the test itself.
func (p *RunningPod) Listen(port int) (listener net.Listener) {
	p.ns.t.Helper()
	Must(p.ns.t, p.network.enter(p.userOf(p.Spec.Containers[0]), func() (err error) {
		// Go has found that the lab cannot map IPv4 into IPv6 if it lacks IPv4, and would then take "tcp" for "tcp4".
		listener, err = net.Listen(map[Family]string{IPv4: "tcp", IPv6: "tcp6"}[mainFamily], fmt.Sprint(":", port))
		return err
	}))
	p.ns.t.Cleanup(func() { listener.Close() })
	return listener
}

// RunInNetwork runs a program of the lab in the pod's network namespace, with all privileges, as a CNI plugin is run.
func (p *RunningPod) RunInNetwork(program string, args ...string) (string, error) {
	return output(exec.Command("nsenter", append([]string{"--target", p.network.pid, "--net", program}, args...)...))
}

// StartInNetwork is RunInNetwork for a server, which ends with the test.
func (p *RunningPod) StartInNetwork(program string, args ...string) *Program {
	t := p.ns.t
	return StartProgram(t, hostProgram(t, "nsenter"), append([]string{"--target", p.network.pid, "--net", program}, args...), nil, "")
}

// holdNamespace makes the namespace that a flag of unshare names, runs a command in it, and returns the pid that keeps it.
func holdNamespace(t T, flag, setup string) string {
	t.Helper()
	holder := &process{name: hostProgram(t, "unshare"), args: []string{flag, "sh", "-ec", setup + "; echo entered; exec sleep 86400"}}
	t.Cleanup(holder.kill)
	Must(t, holder.start())
	Must(t, holder.await(func() error { return sameNames("output", []string{holder.log.String()}, []string{"entered\n"}) }))
	return strconv.Itoa(holder.cmd.Process.Pid)
}

// hostProgram returns the path of one of util-linux's programs.
func hostProgram(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Must(t, err)
	return path
}
