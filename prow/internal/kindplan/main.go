// Command kindplan does the parsing and the address arithmetic for
// integ-suite-kind.sh. It reads files and prints; it changes nothing.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const usage = `usage: kindplan TOPOLOGY COMMAND
  family                   the IP family
  clusters                 a line for each cluster: its name, its network and its nodes
  config CLUSTER           kind's config
  pool   CLUSTER FILE      MetalLB's config; FILE is from "docker network inspect kind"
  server CLUSTER DIR       the API server's URL; DIR/CLUSTER/nodes.json is from "kubectl get nodes -o json"
  routes CLUSTER DIR       input for "ip -batch" on each of the cluster's nodes`

func main() {
	out, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "kindplan:", err)
		os.Exit(1)
	}
	fmt.Print(out)
}

func run(args []string) (string, error) {
	arity := map[string]int{"family": 2, "clusters": 2, "config": 3, "pool": 4, "server": 4, "routes": 4}
	if len(args) < 2 || len(args) != arity[args[1]] {
		return "", errors.New(usage)
	}
	t, err := readTopology(args[0])
	if err != nil {
		return "", err
	}
	switch args[1] {
	case "family":
		return t.IPFamily + "\n", nil
	case "clusters":
		var out strings.Builder
		for _, c := range t.Clusters {
			fmt.Fprintln(&out, c.Name, c.Network, strings.Join(c.nodeNames(), " "))
		}
		return out.String(), nil
	}
	i := t.index(args[2])
	if i < 0 {
		return "", fmt.Errorf("%s has no cluster %q", args[0], args[2])
	}
	switch args[1] {
	case "config":
		return t.kindConfig(i), nil
	case "pool":
		return t.metalLBConfig(i, args[3])
	case "server":
		return t.server(i, args[3])
	default:
		return t.routes(i, args[3])
	}
}
