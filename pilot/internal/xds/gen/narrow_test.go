package gen

import (
	"fmt"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// indexedShards has a cluster for each count of pods. Pod N has the hostname and the node "nN".
func indexedShards(counts ...int) model.EndpointShards {
	lists := make([][]model.Endpoint, len(counts))
	for cluster, count := range counts {
		for i := range count {
			e := ready(fmt.Sprintf("10.%d.%d.%d", cluster, i/256, i%256))
			e.Workload.Node = fmt.Sprint("n", i)
			lists[cluster] = append(lists[cluster], e)
		}
	}
	shards := shardsOf(lists...)
	for _, shard := range shards {
		shard.ByNode = map[string][]model.Endpoint{}
		for i, e := range shard.Endpoints {
			shard.ByNode[e.Workload.Node] = shard.Endpoints[i : i+1]
		}
		shard.ByHostname = shard.ByNode
	}
	return shards
}

func onNode(cluster, node string) resolve.Backends {
	backends := echoBackends
	backends.Within = ir.Some(resolve.Place{NodeLocal: true, Cluster: cluster, Node: node})
	return backends
}

func ofPod(cluster, hostname string) resolve.Backends {
	backends := echoBackends
	backends.Within = ir.Some(resolve.Place{Home: cluster, Hostname: hostname})
	return backends
}

func TestPodsAndNodesOfOneNameInTwoClusters(t *testing.T) {
	shards := indexedShards(1, 2)
	for backends, want := range map[resolve.Backends]string{
		onNode("c0", "n0"): "10.0.0.0", onNode("c1", "n0"): "10.1.0.0", onNode("c0", "n1"): "", onNode("c0", ""): "",
		ofPod("c0", "n0"): "10.0.0.0", ofPod("c1", "n0"): "10.1.0.0", ofPod("c0", "n1"): "10.1.0.1", ofPod("c0", "n2"): "",
	} {
		got := ""
		for _, group := range assignment(resolve.Assignment{Name: echo, Backends: backends}, shards).GetEndpoints() {
			for _, e := range group.GetLbEndpoints() {
				got += e.GetEndpoint().GetAddress().GetSocketAddress().GetAddress()
			}
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", backends, got, want)
		}
	}
}

func TestEnvoysDNSNamesHavePriorities(t *testing.T) {
	shards := shardsOf([]model.Endpoint{endpoint("a.example", model.Ready, "us", 0), endpoint("b.example", model.Ready, "eu", 0)})
	v := resolve.Cluster{Name: echo, Resolution: model.DNS, Backends: echoBackends, Preference: ir.Some(resolve.Preference{From: model.Locality{Region: "eu"}})}
	groups := cluster(v, shards).GetLoadAssignment().GetEndpoints()
	if len(groups) != 2 || groups[0].GetLocality().GetRegion() != "eu" || groups[1].GetPriority() != 1 {
		t.Errorf("got %v, want eu before us", groups)
	}
}

// BenchmarkEndpointChange builds all that reads a service's endpoints, with a client for each pod or node.
func BenchmarkEndpointChange(b *testing.B) {
	outlier := LoweringFor(true).Policy(ir.TrafficPolicy{Outlier: ir.Some(ir.OutlierDetection{})})
	for _, pods := range []int{100, 1000} {
		specs := map[string][]resolve.ResourceSpec{
			"whole":   {resolve.Assignment{Name: echo, Backends: echoBackends}},
			"outlier": {resolve.Assignment{Name: echo, Backends: echoBackends}, resolve.Cluster{Name: echo, Proxyless: true, Backends: echoBackends, Policy: outlier}},
		}
		for i := range pods {
			specs["by pod"] = append(specs["by pod"], resolve.Assignment{Name: echo, Backends: ofPod("c0", fmt.Sprint("n", i))})
			specs["by node"] = append(specs["by node"], resolve.Assignment{Name: echo, Backends: onNode("c0", fmt.Sprint("n", i))})
		}
		shards := indexedShards(pods)
		for name, all := range specs {
			b.Run(fmt.Sprint(name, "/", pods), func(b *testing.B) {
				var buffer []byte
				for b.Loop() {
					for _, spec := range all {
						buffer, _ = appendResource(buffer[:0], spec, shards)
					}
				}
			})
		}
	}
}
