package main

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
)

// node is the part of a Kubernetes Node that routing needs.
type node struct {
	Metadata struct{ Name string }
	Spec     struct{ PodCIDRs []netip.Prefix }
	Status   struct {
		Addresses []struct{ Type, Address string }
	}
}

// readNodes gives the cluster's nodes, the control plane first.
func (c cluster) readNodes(dir string) ([]node, error) {
	list, err := readJSON[struct{ Items []node }](filepath.Join(dir, c.Name, "nodes.json"))
	if err != nil {
		return nil, err
	}
	var nodes []node
	for _, name := range c.nodeNames() {
		i := slices.IndexFunc(list.Items, func(n node) bool { return n.Metadata.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("cluster %s has no node %s", c.Name, name)
		}
		nodes = append(nodes, list.Items[i])
	}
	return nodes, nil
}

func (n node) address(f family) (netip.Addr, error) {
	for _, a := range n.Status.Addresses {
		if addr, err := netip.ParseAddr(a.Address); err == nil && a.Type == "InternalIP" && familyOf(addr) == f {
			return addr, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("node %s has no %s address", n.Metadata.Name, f)
}

// server gives a URL that the host and every cluster can reach with no DNS.
// The API server's certificate names the node's address of the primary family.
func (t topology) server(i int, dir string) (string, error) {
	nodes, err := t.Clusters[i].readNodes(dir)
	if err != nil {
		return "", err
	}
	addr, err := nodes[0].address(families[t.IPFamily][0])
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("https://%s\n", netip.AddrPortFrom(addr, 6443)), nil
}

// routes lead to the pods and services of the other clusters on the same network.
func (t topology) routes(i int, dir string) (string, error) {
	var out strings.Builder
	for j, peer := range t.Clusters {
		if j == i || peer.Network != t.Clusters[i].Network {
			continue
		}
		nodes, err := peer.readNodes(dir)
		if err != nil {
			return "", err
		}
		for _, f := range families[t.IPFamily] {
			for k, n := range nodes {
				via, err := n.address(f)
				if err != nil {
					return "", err
				}
				pods := slices.IndexFunc(n.Spec.PodCIDRs, func(p netip.Prefix) bool { return familyOf(p.Addr()) == f })
				if pods < 0 {
					return "", fmt.Errorf("node %s has no %s pod range", n.Metadata.Name, f)
				}
				// Unlike "add", "replace" can be repeated.
				fmt.Fprintf(&out, "route replace %s via %s\n", n.Spec.PodCIDRs[pods], via)
				if k == 0 {
					_, services := subnets(j, f)
					fmt.Fprintf(&out, "route replace %s via %s\n", services, via)
				}
			}
		}
	}
	return out.String(), nil
}
