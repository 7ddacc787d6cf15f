package main

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strings"
)

const maxPoolSize = 16

// dockerNetwork is an element of what "docker network inspect" prints.
type dockerNetwork struct {
	IPAM struct {
		Config []struct {
			Subnet  netip.Prefix
			Gateway string
		}
	}
	Containers map[string]struct{ IPv4Address, IPv6Address string }
}

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

func readJSON[T any](path string) (T, error) {
	var value T
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// taken gives the addresses of the gateways and the containers.
func (n dockerNetwork) taken() map[netip.Addr]bool {
	var texts []string
	for _, c := range n.IPAM.Config {
		texts = append(texts, c.Gateway)
	}
	for _, c := range n.Containers {
		texts = append(texts, c.IPv4Address, c.IPv6Address)
	}
	taken := map[netip.Addr]bool{}
	for _, text := range texts {
		// Docker leaves any of these empty, and some versions give a gateway a prefix length.
		text, _, _ = strings.Cut(text, "/")
		if addr, err := netip.ParseAddr(text); err == nil {
			taken[addr] = true
		}
	}
	return taken
}

// pools gives count disjoint ranges of free addresses. Docker hands addresses
// out from the bottom of a subnet, so these come from the top half of it, or of
// its first 65536 addresses.
func (n dockerNetwork) pools(f family, count int) ([]string, error) {
	var subnet netip.Prefix
	for _, c := range n.IPAM.Config {
		if c.Subnet.IsValid() && familyOf(c.Subnet.Addr()) == f {
			subnet = c.Subnet.Masked()
			break
		}
	}
	if !subnet.IsValid() {
		return nil, fmt.Errorf(`the Docker network has no %s subnet; enable it in Docker and run "docker network rm kind"`, f)
	}
	total := 1 << min(subnet.Addr().BitLen()-subnet.Bits(), 16)
	size := max(1, min(maxPoolSize, total/4/count))
	addr := subnet.Addr()
	for range total - 2 { // stop short of the broadcast address
		addr = addr.Next()
	}
	taken := n.taken()
	var pools []string
	var free []netip.Addr
	for range total/2 - 1 {
		if free = append(free, addr); taken[addr] {
			free = nil
		}
		if len(free) == size {
			pools, free = append(pools, fmt.Sprintf("%s-%s", addr, free[0])), nil
		}
		if len(pools) == count {
			return pools, nil
		}
		addr = addr.Prev()
	}
	return nil, fmt.Errorf("the Docker subnet %s has too few free addresses for %d clusters", subnet, count)
}

func (t topology) metalLBConfig(i int, path string) (string, error) {
	networks, err := readJSON[[]dockerNetwork](path)
	if err != nil {
		return "", err
	}
	if len(networks) != 1 {
		return "", fmt.Errorf("%s describes %d Docker networks, not one", path, len(networks))
	}
	// A dual-stack Service takes both of its addresses from one pool.
	var addresses string
	for _, f := range families[t.IPFamily] {
		pools, err := networks[0].pools(f, len(t.Clusters))
		if err != nil {
			return "", err
		}
		addresses += fmt.Sprintf("  - %q\n", pools[i])
	}
	return `apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: kind, namespace: metallb-system}
spec:
  addresses:
` + addresses + `---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: kind, namespace: metallb-system}
spec:
  ipAddressPools: [kind]
`, nil
}
