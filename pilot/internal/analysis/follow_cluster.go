package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// upstream is a cluster as the client calls it.
type upstream struct {
	resolve.Cluster
	service *model.DescribedService
	port    model.Port
	// tls holds for all endpoints, unless the client is a sidecar that calls each in its own way.
	tls      ir.ClientTLS
	accepted []ir.TextMatch
	// tlsRule, unless nil, is the one that sets tls, in tlsField.
	tlsRule  *ir.Source
	tlsField string
}

func (f *follower) followCluster(name xds.ClusterName, l leg) {
	to, exists := f.r.Destination(name)
	cluster, _ := f.r.Resolve(xds.Cluster, name.String()).(resolve.Cluster)
	if !exists {
		f.fail(l.percent, blame{cause: "the client does not get the cluster " + name.String()})
		return
	}
	allShards := f.live.Shards(to.Service.ServiceKey)
	shards := endpoints.Narrow(cluster.Backends, allShards)
	up := upstream{Cluster: cluster, service: to.Service, tls: common.ClientTLS(cluster, shards), accepted: common.AcceptedNames(cluster, shards)}
	up.port, _ = resolve.PortOf(to.Service, name.Port)
	rules := to.Host.BackendPoliciesFor(f.r.Client, to.Service.Namespace)
	up.tlsRule, up.tlsField = tlsRuleOf(rules, name)

	if b := f.unusable(up, l); b.cause != "" {
		f.fail(l.percent, b)
		return
	}
	if cluster.Resolution == model.Passthrough && to.Service.Headless && len(shards) > 0 { // The application has chosen one of the same pods.
		cluster.Resolution = model.Static
	}
	assignment, _ := f.r.Resolve(xds.Endpoint, name.String()).(resolve.Assignment)
	rows := endpoints.Explain(cluster, assignment, allShards)
	switch reached := reachedOf(rows); {
	case cluster.Resolution == model.Passthrough || cluster.Resolution == model.DynamicDNS:
		f.assume("%s answers at the address that the application has dialled", to.Service.Host)
	case len(reached) == 0:
		f.fail(l.percent, f.whyEmpty(up, rules, to.Subset(), rows))
	default:
		f.followEndpoints(up, reached, l)
	}
}

// unusable says why no endpoint of a cluster could take the call.
func (f *follower) unusable(up upstream, l leg) blame {
	atTLS := func(cause string) blame { return blameOn(up.tlsRule, up.tlsField, cause) }
	switch {
	case up.Closed:
		return atTLS("the client is not given the certificates that the TLS of " + up.service.Host + " needs")
	case f.live.FailedClosed(up.Name):
		return atTLS("the client has rejected this cluster's TLS, and a rule forbids plaintext; pilotd status has its message")
	case l.hasOwnTLS && (up.tls.Mode == ir.SimpleTLS || up.tls.Mode == ir.MutualTLS):
		return atTLS("the application has encrypted the connection, and the rule adds TLS a second time")
	case l.isGRPC() && l.routed && !f.client.Proxyless && !up.HTTP2 && !up.Policy.ConnectionPool.Get().HTTP.UseClientProtocol:
		return needsHTTP2(up.service, up.port.Number)
	}
	return blame{}
}

func needsHTTP2(service *model.DescribedService, port uint16) blame {
	cause := fmt.Sprintf("gRPC needs HTTP/2, but port %d of %s is not declared as grpc or http2, so Envoy sends it HTTP/1.1", port, service.Host)
	return blame{cause, service.Origin, "spec.ports"}
}

// reachedOf returns the endpoints that get traffic. Those on another network take the place of its gateways.
func reachedOf(rows []report.Endpoint) (reached []report.Endpoint) {
	gatewayPriority := 0
	if i := slices.IndexFunc(rows, func(e report.Endpoint) bool { return e.Shard == endpoints.GatewayShard }); i >= 0 {
		gatewayPriority = rows[i].Priority
	}
	for _, row := range rows {
		if row.Origin.BehindGateway {
			row.Priority, row.Weight, row.LeftOut = gatewayPriority, uint64(max(row.Origin.Endpoint.Workload.Weight, 1)), ""
		}
		if row.LeftOut == "" && row.Shard != endpoints.GatewayShard {
			reached = append(reached, row)
		}
	}
	slices.SortStableFunc(reached, func(a, b report.Endpoint) int { return cmp.Compare(a.Priority, b.Priority) })
	return reached
}

func (f *follower) whyEmpty(up upstream, rules []resolve.BackendPolicy, subset model.Labels, rows []report.Endpoint) blame {
	v := f.vacancyOf(up.service, up.port, subset)
	if v.ofSubset {
		owner, path := subsetRuleOf(rules, up.Name.Subset)
		return blameOn(owner, path+".labels", fmt.Sprintf("subset %q: %s", up.Name.Subset, v.cause))
	}
	if v.cause == "" { // Others have endpoints, and this client has none.
		v.cause = "the client gets no endpoint of " + up.service.Host
		for _, row := range rows {
			if e := row.Origin.Endpoint; e.Health != model.Unready && e.Workload.Matches(subset, row.Origin.Cluster) {
				v.cause += fmt.Sprintf(": of %s, %s", row.Address, row.LeftOut)
				break
			}
		}
	}
	return blame{v.cause, up.service.Origin, v.field}
}

// subsetRuleOf returns the rule that defines a subset, and the subset's place in it.
func subsetRuleOf(rules []resolve.BackendPolicy, name string) (*ir.Source, string) {
	for _, rule := range rules {
		if i := slices.IndexFunc(rule.Object.Subsets, func(s ir.Subset) bool { return s.Name == name }); i >= 0 {
			return rule.Source, model.ItemPath("spec.subsets", i)
		}
	}
	return nil, ""
}

// tlsRuleOf returns the rule and the field that decide a cluster's TLS, if any do.
func tlsRuleOf(rules []resolve.BackendPolicy, name xds.ClusterName) (*ir.Source, string) {
	policies := []placedPolicy{hostPolicyOf(rules)}
	if subset := resolve.SubsetOf(rules, name.Subset); subset != nil {
		owner, path := subsetRuleOf(rules, name.Subset)
		policies = slices.Insert(policies, 0, placedPolicy{subset.Policy, owner, path + ".trafficPolicy"})
	}
	for _, policy := range policies {
		if field := policy.tlsField(name.Port); field != "" {
			return policy.object, field
		}
	}
	return nil, ""
}

// encounter is how the call fares at one endpoint.
type encounter struct {
	report.Endpoint
	*reception
}

// followEndpoints divides the calls as the client's balancer would. They come in order of priority.
func (f *follower) followEndpoints(up upstream, reached []report.Endpoint, l leg) {
	receptions := receptions{follower: f, up: up, leg: l, known: map[serverClass]*reception{}}
	var all []encounter
	for _, row := range reached {
		all = append(all, encounter{row, receptions.at(row.Origin)})
	}
	used := f.chosen(all, l)
	var total float64
	for _, e := range used {
		total += float64(e.Weight)
	}
	shares := map[*reception]float64{}
	for _, e := range used {
		shares[e.reception] += l.percent * float64(e.Weight) / total
	}
	places := map[*reception]int{}
	for _, e := range all {
		if shares[e.reception] == 0 && !e.unconnected {
			continue
		}
		place, listed := places[e.reception]
		if !listed {
			place, places[e.reception] = len(f.out.Call.Servers), len(f.out.Call.Servers)
			e.Servers.Cluster, e.Servers.Percent = up.Name.String(), shares[e.reception]
			f.out.Call.Servers = append(f.out.Call.Servers, e.Servers)
			if e.refusal.cause != "" {
				f.fail(shares[e.reception], e.refusal)
			}
		}
		f.out.Call.Servers[place].Name(cmp.Or(e.Workload, e.Address))
	}
}

// chosen returns the endpoints at which calls end.
func (f *follower) chosen(all []encounter, l leg) []encounter {
	firstPriority := func(some []encounter) []encounter {
		return slices.DeleteFunc(slices.Clone(some), func(e encounter) bool { return e.Priority != some[0].Priority })
	}
	if f.client.Proxyless { // gRPC calls only the endpoints that it has connected to.
		if connected := slices.DeleteFunc(slices.Clone(all), func(e encounter) bool { return e.unconnected }); len(connected) > 0 {
			return firstPriority(connected)
		}
		return firstPriority(all)
	}
	first := firstPriority(all)
	others := slices.DeleteFunc(slices.Clone(first), func(e encounter) bool { return e.handshakeFails })
	if len(others) > 0 && slices.Contains(l.retry.On.Slice(), "connect-failure") && int(l.retry.Attempts) >= len(first)-len(others) {
		return others
	}
	return first
}
