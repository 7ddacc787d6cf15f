package prow

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// wiredNode is a kind node as a network namespace. It answers with its name on
// the first address of each of its pod ranges and, if it is a control plane, service ranges.
type wiredNode struct {
	*host
	name, cluster  string
	pods, services []netip.Addr
}

// wire puts the suite's nodes on a bridge, as Docker does.
func wire(t *testing.T, s *suite) (nodes []wiredNode) {
	bridge := newHost(t)
	bridge.run("link add kind up type bridge", "ip", "-batch", "-")
	for _, config := range s.configs {
		for i, node := range s.nodes[config.Name] {
			n := wiredNode{host: newHost(t), name: node.Name, cluster: config.Name}
			bridge.run(fmt.Sprintf("link add veth%d up master kind type veth peer name eth0 netns %d", len(nodes), n.thread), "ip", "-batch", "-")
			script := "link set eth0 up\n"
			for k, pods := range node.Spec.PodCIDRs {
				pod, bits := netip.MustParsePrefix(pods).Addr().Next(), 16
				if pod.Is6() {
					bits = 64
				}
				n.pods = append(n.pods, pod)
				script += fmt.Sprintf("address add %s/%d dev eth0\naddress add %s dev lo\n", node.Status.Addresses[k].Address, bits, pod)
				if i == 0 {
					n.services = append(n.services, prefixes(config.Networking.ServiceSubnet)[k].Addr().Next())
					script += fmt.Sprintf("address add %s dev lo\n", n.services[k])
				}
			}
			n.run(script, "ip", "-batch", "-")
			for _, pod := range n.pods {
				go n.answer(n.listen(map[bool]string{true: "tcp4", false: "tcp6"}[pod.Is4()], ":7070"))
			}
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (n wiredNode) answer(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		fmt.Fprint(conn, n.name)
		conn.Close()
	}
}

// ask connects from the node's pod of the given family, so the answer needs a route too.
func (n wiredNode) ask(family int, to netip.Addr) (string, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: n.pods[family].AsSlice()}, Timeout: 30 * time.Second}
	conn, err := n.dial(dialer, "tcp", netip.AddrPortFrom(to, 7070).String())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	name, err := io.ReadAll(conn)
	return string(name), err
}

func TestRoutesJoinTheClustersOfOneNetwork(t *testing.T) {
	t.Parallel()
	for _, family := range []string{"ipv4", "ipv6", "dual"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			topology := filepath.Join(t.TempDir(), "topology.yaml")
			must(t, os.WriteFile(topology, fmt.Appendf(nil, `{ipFamily: %s, clusters: [{name: a, network: one, workers: 2},
				{name: far, network: two}, {name: b, network: one, workers: 1}]}`, family), 0o600))
			s := newSuite(t, topology)
			s.run(0)
			nodes := wire(t, s)
			// What the script gave to "docker exec" runs for real, and then again.
			for _, n := range append(nodes, nodes...) {
				if exists(s.state, n.name+".exec") {
					command, input, _ := strings.Cut(read(t, s.state, n.name+".exec"), "\n")
					words := strings.Fields(command)
					n.run(input, words[0], words[1:]...)
				}
			}
			for _, from := range nodes {
				for _, to := range nodes {
					if from.cluster != to.cluster {
						expectReach(t, from, to, from.cluster != "far" && to.cluster != "far")
					}
				}
			}
		})
	}
}

func expectReach(t *testing.T, from, to wiredNode, reachable bool) {
	t.Helper()
	for _, addresses := range [][]netip.Addr{to.pods, to.services} {
		for family, address := range addresses {
			name, err := from.ask(family, address)
			if (reachable && name != to.name) || (!reachable && !errors.Is(err, syscall.ENETUNREACH)) {
				t.Fatalf("from %s, %s of %s gave %q and %v; reachable should be %t", from.name, address, to.name, name, err, reachable)
			}
		}
	}
}
