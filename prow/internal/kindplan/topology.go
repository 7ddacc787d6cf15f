package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxClusters keeps the pod ranges, 10.10/16 to 10.90/16, clear of kind's defaults.
const maxClusters = 9

type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

// The first family is a cluster's primary one.
var families = map[string][]family{"ipv4": {ipv4}, "ipv6": {ipv6}, "dual": {ipv4, ipv6}}

// Names end up in file names, labels and host names.
var validName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$`)

type topology struct {
	IPFamily string    `yaml:"ipFamily"`
	Clusters []cluster `yaml:"clusters"`
}

type cluster struct {
	Name    string `yaml:"name"`
	Network string `yaml:"network"`
	Workers uint8  `yaml:"workers"`
}

func readTopology(path string) (topology, error) {
	var t topology
	data, err := os.ReadFile(path)
	if err != nil {
		return t, err
	}
	if err := t.parse(data); err != nil {
		return t, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func (t *topology) parse(data []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(t); errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	} else if err != nil {
		return err
	}
	var next *topology
	if err := decoder.Decode(&next); next != nil || (err != nil && !errors.Is(err, io.EOF)) {
		return errors.New("there is more than one YAML document")
	}
	return t.validate()
}

func (t topology) validate() error {
	if families[t.IPFamily] == nil {
		return fmt.Errorf("ipFamily is %q; choose ipv4, ipv6 or dual", t.IPFamily)
	}
	if len(t.Clusters) == 0 || len(t.Clusters) > maxClusters {
		return fmt.Errorf("there are %d clusters; give 1 to %d", len(t.Clusters), maxClusters)
	}
	for i, c := range t.Clusters {
		if !validName.MatchString(c.Name) || !validName.MatchString(c.Network) {
			return fmt.Errorf("name %q and network %q must both match %s", c.Name, c.Network, validName)
		}
		if t.index(c.Name) != i {
			return fmt.Errorf("two clusters are named %q", c.Name)
		}
	}
	return nil
}

func (t topology) index(name string) int {
	return slices.IndexFunc(t.Clusters, func(c cluster) bool { return c.Name == name })
}

// nodeNames gives the names that kind gives, the control plane's first.
func (c cluster) nodeNames() []string {
	names := []string{c.Name + "-control-plane"}
	for i := range int(c.Workers) {
		name := c.Name + "-worker"
		if i > 0 {
			name += fmt.Sprint(i + 1)
		}
		names = append(names, name)
	}
	return names
}

// subnets gives the ranges of the i-th cluster, which no other cluster shares.
func subnets(i int, f family) (pods, services string) {
	n := 10 * (i + 1)
	if f == ipv4 {
		return fmt.Sprintf("10.%d.0.0/16", n), fmt.Sprintf("10.255.%d.0/24", n)
	}
	return fmt.Sprintf("fd00:10:%d::/56", n), fmt.Sprintf("fd00:255:%d::/112", n)
}

func (t topology) kindConfig(i int) string {
	var pods, services []string
	for _, f := range families[t.IPFamily] {
		p, s := subnets(i, f)
		pods, services = append(pods, p), append(services, s)
	}
	return fmt.Sprintf(`apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: %q
networking:
  ipFamily: %s
  podSubnet: %q
  serviceSubnet: %q
nodes:
- role: control-plane
`, t.Clusters[i].Name, t.IPFamily, strings.Join(pods, ","), strings.Join(services, ",")) +
		strings.Repeat("- role: worker\n", int(t.Clusters[i].Workers))
}
