package prow

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/yaml"
)

func TestKindConfig(t *testing.T) {
	t.Parallel()
	for family, is6 := range map[v1alpha4.ClusterIPFamily][]bool{
		v1alpha4.IPv4Family: {false}, v1alpha4.IPv6Family: {true}, v1alpha4.DualStackFamily: {false, true},
	} {
		configs := newSuite(t, string(family)).configs
		var seen []netip.Prefix
		var roles []v1alpha4.NodeRole
		for _, c := range configs {
			if c.APIVersion != "kind.x-k8s.io/v1alpha4" || c.Kind != "Cluster" || c.Networking.IPFamily != family {
				t.Errorf("the config for %s is %+v", family, c)
			}
			for _, list := range []string{c.Networking.PodSubnet, c.Networking.ServiceSubnet} {
				var got []bool
				for _, p := range prefixes(list) {
					if p != p.Masked() || slices.ContainsFunc(seen, p.Overlaps) {
						t.Errorf("%s is not a range apart from %v", p, seen)
					}
					seen, got = append(seen, p), append(got, p.Addr().Is6())
				}
				if !slices.Equal(got, is6) {
					t.Errorf("%s has the ranges %s", family, list)
				}
			}
			for _, n := range c.Nodes {
				roles = append(roles, n.Role)
			}
		}
		if want := []v1alpha4.NodeRole{v1alpha4.ControlPlaneRole, v1alpha4.WorkerRole, v1alpha4.ControlPlaneRole}; !slices.Equal(roles, want) {
			t.Errorf("%s has the nodes %v, want %v", family, roles, want)
		}
	}
}

func TestPoolsFollowTheFamily(t *testing.T) {
	t.Parallel()
	const eastV6, westV6 = "fc00:f853:ccd:e793::ffef-fc00:f853:ccd:e793::fffe", "fc00:f853:ccd:e793::ffdf-fc00:f853:ccd:e793::ffee"
	for network, v4 := range map[string][2]string{
		"v4-first":   {"172.18.255.239-172.18.255.254", "172.18.255.223-172.18.255.238"},
		"v6-first":   {"172.18.255.239-172.18.255.254", "172.18.255.223-172.18.255.238"},
		"no-gateway": {"172.18.0.234-172.18.0.249", "172.18.0.218-172.18.0.233"},
	} {
		for topology, want := range map[string]map[string][]string{
			"ipv4": {east: {v4[0]}, west: {v4[1]}},
			"ipv6": {east: {eastV6}, west: {westV6}},
			"dual": {east: {v4[0], eastV6}, west: {v4[1], westV6}},
		} {
			s := &suite{t: t, topology: "config/topology/" + topology + ".yaml"}
			for cluster, addresses := range want {
				var pool struct{ Spec struct{ Addresses []string } }
				must(t, yaml.Unmarshal([]byte(s.plan("pool", cluster, "testdata/network-"+network+".json")), &pool))
				if !slices.Equal(pool.Spec.Addresses, addresses) {
					t.Errorf("%s, %s: %s got %q, want %q", network, topology, cluster, pool.Spec.Addresses, addresses)
				}
			}
		}
	}
}

func TestJobsCoverEveryTopologyWithSeveralClusters(t *testing.T) {
	t.Parallel()
	want, err := filepath.Glob("config/topology/*.yaml")
	must(t, err)
	want = slices.DeleteFunc(want, func(path string) bool { return filepath.Base(path) == "single.yaml" })

	var prow struct {
		Presubmits map[string][]struct{ Spec corev1.PodSpec }
	}
	var github struct {
		Jobs map[string]struct {
			Strategy struct{ Matrix struct{ Topology []string } }
		}
	}
	must(t, yaml.Unmarshal([]byte(read(t, "config/jobs.yaml")), &prow))
	must(t, yaml.Unmarshal([]byte(read(t, "../.github/workflows/ci.yaml")), &github))
	got := map[string][]string{"Prow": nil, "GitHub": nil}
	for _, job := range prow.Presubmits["pilotd/pilotd"] {
		c := job.Spec.Containers[0]
		command := strings.Join(slices.Concat(c.Command, c.Args), " ")
		got["Prow"] = append(got["Prow"], strings.TrimPrefix(command, "wrapper.sh prow/integ-suite-kind.sh --topology prow/"))
	}
	for _, name := range github.Jobs["kind"].Strategy.Matrix.Topology {
		got["GitHub"] = append(got["GitHub"], "config/topology/"+name+".yaml")
	}
	for system, topologies := range got {
		if slices.Sort(topologies); !slices.Equal(topologies, want) {
			t.Errorf("%s runs %q, want %q", system, topologies, want)
		}
	}
}
