package gen

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

var (
	echo         = xds.ClusterName{Host: "echo", Port: 80}
	echoBackends = resolve.Backends{Service: model.ServiceKey{Host: "echo"}, Port: 80, PortName: "grpc"}
)

// endpoint takes a name, an IP or "IP,IP".
func endpoint(address string, health model.Health, locality string, weight uint32) model.Endpoint {
	e := model.Endpoint{ServicePort: 80, Port: 8080, Health: health, Workload: &model.Workload{Locality: model.ParseLocality(locality), Weight: weight}}
	first, second, _ := strings.Cut(address, ",")
	var err error
	if e.IP, err = netip.ParseAddr(first); err != nil {
		e.Hostname = first
	}
	e.SecondIP, _ = netip.ParseAddr(second)
	return e
}

func ready(address string) model.Endpoint { return endpoint(address, model.Ready, "", 0) }

func shardsOf(lists ...[]model.Endpoint) (shards model.EndpointShards) {
	for i, endpoints := range lists {
		shards = append(shards, model.KeyedShard{Key: model.ShardKey{Cluster: fmt.Sprint("c", i)}, Shard: &model.Shard{Endpoints: endpoints}})
	}
	return shards
}

// describe writes each locality as "PRIORITY:LOCALITY*WEIGHT[ADDRESS*WEIGHT ...]".
func describe(t *testing.T, assignment *endpointv3.ClusterLoadAssignment) string {
	t.Helper()
	if err := assignment.ValidateAll(); err != nil {
		t.Error(err)
	}
	var groups []string
	for _, group := range assignment.GetEndpoints() {
		var members []string
		for _, m := range group.GetLbEndpoints() {
			address := m.GetEndpoint().GetAddress().GetSocketAddress().GetAddress()
			for _, more := range m.GetEndpoint().GetAdditionalAddresses() {
				address += "," + more.GetAddress().GetSocketAddress().GetAddress()
			}
			members = append(members, fmt.Sprint(address, "*", m.GetLoadBalancingWeight().GetValue()))
		}
		l := group.GetLocality()
		groups = append(groups, fmt.Sprintf("%d:%s*%d%v", group.GetPriority(),
			model.Locality{Region: l.Region, Zone: l.Zone, SubZone: l.SubZone}, group.GetLoadBalancingWeight().GetValue(), members))
	}
	return strings.Join(groups, " ")
}

func TestMerge(t *testing.T) {
	type list = []model.Endpoint
	renumbered := ready("10.0.0.2")
	renumbered.ServicePort = 90
	byName := shardsOf(list{ready("10.0.0.1")}, list{renumbered}, list{renumbered})
	byName[1].Service = &model.Service{Ports: []model.Port{{Number: 90, Name: "grpc"}}}

	for name, c := range map[string]struct {
		shards model.EndpointShards
		want   string
	}{
		"each address once, as the first shard has it": {
			shardsOf(list{endpoint("10.0.0.1", model.Ready, "r/a", 2)}, list{endpoint("10.0.0.1", model.Ready, "r/b", 5)}),
			"0:r/a*2[10.0.0.1*2]",
		},
		"second addresses count too": {
			shardsOf(list{ready("10.0.0.1,fd00::1"), ready("10.0.0.2")}, list{ready("fd00::1"), ready("10.0.0.2,fd00::2"), ready("10.0.0.3,fd00::1")}),
			"0:*4[10.0.0.1,fd00::1*1 10.0.0.2*1 fd00::2*1 10.0.0.3*1]",
		},
		"each locality once": {
			shardsOf(list{endpoint("10.0.0.1", model.Ready, "r/a", 0), ready("10.0.0.2")}, list{endpoint("10.0.0.3", model.Ready, "r/a", 0)}),
			"0:*1[10.0.0.2*1] 0:r/a*2[10.0.0.1*1 10.0.0.3*1]",
		},
		"a ready endpoint in any shard keeps terminating ones out": {
			shardsOf(list{endpoint("10.0.0.1", model.Terminating, "", 0)}, list{ready("10.0.0.2")}),
			"0:*1[10.0.0.2*1]",
		},
		"terminating ones serve when none is ready": {
			shardsOf(list{endpoint("10.0.0.1", model.Terminating, "", 0)}, list{endpoint("10.0.0.2", model.Unready, "", 0)}),
			"0:*1[10.0.0.1*1]",
		},
		"no names":                  {shardsOf(list{ready("vm.example.com"), ready("10.0.0.1")}), "0:*1[10.0.0.1*1]"},
		"a port is matched by name": {byName, "0:*2[10.0.0.1*1 10.0.0.2*1]"},
		"weights are scaled to fit": {
			shardsOf(list{endpoint("10.0.0.1", model.Ready, "a", 1<<31), endpoint("10.0.0.2", model.Ready, "a", 1<<31), endpoint("10.0.0.3", model.Ready, "b", 1)}),
			"0:a*2147483642[10.0.0.1*1073741821 10.0.0.2*1073741821] 0:b*1[10.0.0.3*1]",
		},
	} {
		if got := describe(t, assignment(resolve.Assignment{Name: echo, Backends: echoBackends}, c.shards)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestDNSClusters(t *testing.T) {
	for _, c := range []struct {
		proxyless  bool
		resolution model.Resolution
		addresses  string
		want       string
	}{
		{true, model.DNS, "a.example", "LOGICAL_DNS 0:*1[a.example*1]"},
		{true, model.DNS, "10.0.0.1 10.0.0.2", "EDS"},
		{true, model.DNS, "a.example 10.0.0.1", "[outbound|80||echo|ips outbound|80||echo|a.example:8080]"},
		{false, model.DNS, "a.example", "STRICT_DNS 0:*1[a.example*1]"},
		{false, model.DNSRoundRobin, "a.example", "LOGICAL_DNS 0:*1[a.example*1]"},
		{false, model.DNSRoundRobin, "a.example b.example", "STRICT_DNS 0:*2[a.example*1 b.example*1]"},
	} {
		var endpoints []model.Endpoint
		for address := range strings.FieldsSeq(c.addresses) {
			endpoints = append(endpoints, ready(address))
		}
		built := cluster(resolve.Cluster{Name: echo, Proxyless: c.proxyless, Resolution: c.resolution, Backends: echoBackends}, shardsOf(endpoints))
		if err := built.ValidateAll(); err != nil {
			t.Error(err)
		}
		got := built.GetType().String()
		var parts aggregatev3.ClusterConfig
		if built.GetClusterType().GetTypedConfig().UnmarshalTo(&parts) == nil {
			got = fmt.Sprint(parts.Clusters)
		} else if built.GetType() != clusterv3.Cluster_EDS {
			got += " " + describe(t, built.GetLoadAssignment())
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestEndpointsAreEncodedAsProtobufWould(t *testing.T) {
	var many []model.Endpoint
	for i := range 2000 {
		many = append(many, endpoint(fmt.Sprintf("10.0.%d.%d,fd00::%x", i/250, i%250, i), model.Ready, fmt.Sprint("r/z", i%2, "/s"), uint32(i)))
	}
	v := resolve.Assignment{Name: echo, Backends: echoBackends, Preference: ir.Some(resolve.Preference{From: model.ParseLocality("r/z1")})}
	for _, list := range [][]model.Endpoint{nil, {ready("::1")}, many} {
		encoded := endpoints.Append(nil, v, shardsOf(list))
		var decoded endpointv3.ClusterLoadAssignment
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, &decoded); err != nil || proto.Size(&decoded) != len(encoded) {
			t.Errorf("%d endpoints take %d bytes, of which protobuf knows %d (%v)", len(list), len(encoded), proto.Size(&decoded), err)
		}
	}
}

func assignment(v resolve.Assignment, shards model.EndpointShards) *endpointv3.ClusterLoadAssignment {
	return endpoints.Assignment(v, shards)
}

func cluster(v resolve.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	return Resource(v, shards).(*clusterv3.Cluster)
}

func distribution(percents map[string]uint32) model.List[ir.LocalityShare] {
	var shares []ir.LocalityShare
	for pattern, percent := range percents {
		shares = append(shares, ir.LocalityShare{Pattern: pattern, Percent: percent})
	}
	return model.ListOf(shares...)
}
