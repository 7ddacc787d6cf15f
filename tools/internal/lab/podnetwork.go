package lab

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"sync/atomic"
)

// podNetwork is a network namespace with one address, routed through the lab's own.
type podNetwork struct {
	ip netip.Addr
	// pid names the process that holds the namespace.
	pid string
}

var lastPodNetwork atomic.Uint32

// wirePod takes the holder's pid, the name of the lab's end, the gateway, the pod's address, and the prefix length.
const wirePod = `echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
no_dad='echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
sh -c "$no_dad"
nsenter --target "$1" --net sh -c "$no_dad"
"$0" link add "$2" type veth peer name eth0 netns "$1"
"$0" address add "$3/$5" dev "$2"
"$0" link set "$2" up
printf '%s\n' 'link set lo up' "address add $4/$5 dev eth0" 'link set eth0 up' "route add default via $3" |
	nsenter --target "$1" --net "$0" -batch -`

func newPodNetwork(t T) podNetwork {
	t.Helper()
	n := lastPodNetwork.Add(1)
	subnet := netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", n))
	if mainFamily == IPv6 {
		subnet = netip.MustParsePrefix(fmt.Sprintf("fd00:10:244:%x::/64", n))
	}
	gateway := subnet.Addr().Next()
	network := podNetwork{ip: gateway.Next(), pid: holdNamespace(t, "--net", "true")}
	_, err := output(exec.Command("sh", "-ec", wirePod, FindTool(t, "ip"),
		network.pid, fmt.Sprint("pod", n), gateway.String(), network.ip.String(), strconv.Itoa(subnet.Bits())))
	Must(t, err)
	return network
}

// holdNamespace makes the namespace that a flag of unshare names, runs a command in it, and returns the pid that keeps it.
func holdNamespace(t T, flag, setup string) string {
	t.Helper()
	holder := &process{name: hostProgram(t, "unshare"), args: []string{flag, "sh", "-ec", setup + "; echo entered; exec sleep 3600"}}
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
