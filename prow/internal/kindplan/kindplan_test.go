package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPools(t *testing.T) {
	for _, c := range []struct {
		name, config, container string
		family                  family
		count                   int
		want                    string
	}{
		{"a /16", `{"Subnet": "172.18.0.0/16"}`, "", ipv4, 2, "[172.18.255.239-172.18.255.254 172.18.255.223-172.18.255.238]"},
		{"a /8", `{"Subnet": "10.0.0.0/8"}`, "", ipv4, 1, "[10.0.255.239-10.0.255.254]"},
		{"a /64", `{"Subnet": "fd00::/64"}`, "", ipv6, 2, "[fd00::ffef-fd00::fffe fd00::ffdf-fd00::ffee]"},
		{"a /120", `{"Subnet": "fd00::100/120"}`, "", ipv6, 1, "[fd00::1ef-fd00::1fe]"},
		{"a /27", `{"Subnet": "192.168.1.32/27"}`, "", ipv4, 3, "[192.168.1.61-192.168.1.62 192.168.1.59-192.168.1.60 192.168.1.57-192.168.1.58]"},
		{"a gateway at the top", `{"Subnet": "10.1.0.0/24", "Gateway": "10.1.0.254"}`, "", ipv4, 1, "[10.1.0.238-10.1.0.253]"},
		{"a gateway with a length", `{"Subnet": "fd00::/64", "Gateway": "fd00::fffe/64"}`, "", ipv6, 1, "[fd00::ffee-fd00::fffd]"},
		{"a node in the way", `{"Subnet": "10.1.0.0/24"}`, "10.1.0.230/24", ipv4, 2, "[10.1.0.239-10.1.0.254 10.1.0.214-10.1.0.229]"},
		{"too small", `{"Subnet": "10.1.0.0/29"}`, "", ipv4, 4, "too few free addresses for 4 clusters"},
		{"one address", `{"Subnet": "10.1.0.1/32"}`, "", ipv4, 1, "too few free addresses"},
		{"another family", `{"Subnet": "10.1.0.0/16"}`, "", ipv6, 1, "has no IPv6 subnet"},
		{"no subnets", "", "", ipv4, 1, "has no IPv4 subnet"},
	} {
		var network dockerNetwork
		text := fmt.Appendf(nil, `{"IPAM": {"Config": [%s]}, "Containers": {"a": {"IPv4Address": %q}}}`, c.config, c.container)
		if err := json.Unmarshal(text, &network); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(network.pools(c.family, c.count)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestBadTopologies(t *testing.T) {
	const good = "{ipFamily: ipv4, clusters: [{name: a, network: b}]}"
	for text, want := range map[string]string{
		"# nothing":                                  "the file is empty",
		good + "\n---\n" + good:                      "more than one YAML document",
		"{ipFamily: v6}":                             `ipFamily is "v6"`,
		"{ipFamily: dual}":                           "there are 0 clusters",
		"{family: ipv4}":                             "field family not found",
		"{clusters: [{workers: -1}]}":                "cannot unmarshal !!int `-1`",
		strings.Replace(good, "a,", "a b,", 1):       `name "a b"`,
		strings.Replace(good, ", network: b", "", 1): `network ""`,
		strings.Replace(good, "}]", "}, {name: a, network: c}]", 1):    `two clusters are named "a"`,
		strings.Replace(good, "}]", strings.Repeat("}, {", 9)+"}]", 1): "there are 10 clusters",
	} {
		if err := new(topology).parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func TestNamesThatLookLikeBooleansStayText(t *testing.T) {
	var got topology
	err := got.parse([]byte("---\n{ipFamily: ipv4, clusters: [{name: no, network: on}]}\n---\n"))
	if err != nil || got.Clusters[0] != (cluster{Name: "no", Network: "on"}) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestIncompleteNodesGiveNoRoutes(t *testing.T) {
	pair := topology{IPFamily: "ipv6", Clusters: []cluster{{Name: "a", Network: "n"}, {Name: "b", Network: "n"}}}
	const node = `{"metadata": {"name": "b-control-plane"}, "status": {"addresses": [{"type": "InternalIP", "address": %q}]}}`
	for items, want := range map[string]string{
		"":                              "cluster b has no node b-control-plane",
		fmt.Sprintf(node, "172.18.0.2"): "has no IPv6 address",
		fmt.Sprintf(node, "fc00::2"):    "has no IPv6 pod range",
	} {
		dir := t.TempDir()
		if err := os.Mkdir(filepath.Join(dir, "b"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "b", "nodes.json"), []byte(`{"items": [`+items+`]}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := pair.routes(0, dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
