package analysis

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// LiveFindings come and go with workloads. They name no pod, so that a rollout leaves them as they are.
type LiveFindings struct {
	// ofRoutes is by the key of a RouteSet, an edit to which changes no other's.
	ofRoutes map[string][]model.Finding
	others   []model.Finding
}

// All returns them in no particular order.
func (f LiveFindings) All() []model.Finding {
	return slices.Concat(append(slices.Collect(maps.Values(f.ofRoutes)), f.others)...)
}

// AuditRoutes is enough after an edit of RouteSets alone. It takes their keys, and reports whether any finding has changed.
func (f LiveFindings) AuditRoutes(snapshot resolve.Snapshot, live Live, keys []string) (changed bool) {
	a := newLiveAuditor(snapshot, live)
	for _, key := range keys {
		before := f.ofRoutes[key]
		delete(f.ofRoutes, key)
		if set, exists := a.index.Object(key).(*ir.RouteSet); exists {
			f.addRoutes(a, set)
		}
		changed = changed || !slices.Equal(before, f.ofRoutes[key])
	}
	return changed
}

func (f LiveFindings) addRoutes(a *auditor, set *ir.RouteSet) {
	start := len(a.findings)
	if a.vacantRoutes(resolve.RouteSetOf(set)); len(a.findings) > start {
		f.ofRoutes[set.Key()], a.findings = slices.Clone(a.findings[start:]), a.findings[:start]
	}
}

// AuditLive looks at the whole mesh.
func AuditLive(snapshot resolve.Snapshot, live Live) LiveFindings {
	a, found := newLiveAuditor(snapshot, live), LiveFindings{ofRoutes: map[string][]model.Finding{}}
	for object := range a.index.Objects() {
		switch object := object.(type) {
		case *ir.RouteSet:
			found.addRoutes(a, object)
		case *ir.Authorization:
			a.liveAuthorization(object)
		case *ir.PeerAuthentication:
			a.livePeerAuthentication(object)
		case *ir.RequestAuthentication:
			a.selector(object.Source, "spec.selector", a.reachOf(object.Source), object.Selector)
		case *ir.Telemetry:
			a.selector(object.Source, "spec.selector", a.reachOf(object.Source), object.Selector)
		case *ir.Scope:
			a.selector(object.Source, "spec.workloadSelector", object.Ref.Namespace, object.Selector)
		case *ir.BackendPolicy:
			a.selector(object.Source, "spec.workloadSelector", object.Ref.Namespace, object.Selector.Get())
		case *ir.Gateway:
			if object.Class == "" { // The Gateway API's have a status that tells.
				a.selector(object.Source, "spec.selector", object.Namespace, object.Selector)
			}
		}
	}
	for host := range a.services.Matching("*") {
		for _, service := range a.services.Of(host) {
			a.vacantService(service)
		}
	}
	found.others = a.findings
	return found
}

// SubsetsGoByPlace reports whether AuditLive can tell apart replicas that run in different places.
func SubsetsGoByPlace(index *resolve.ConfigIndex) bool {
	for object := range index.Objects() {
		if policy, ok := object.(*ir.BackendPolicy); ok {
			for _, subset := range policy.Subsets {
				for key := range subset.Labels.All() {
					if model.IsTopologyLabel(key) {
						return true
					}
				}
			}
		}
	}
	return false
}

func newLiveAuditor(snapshot resolve.Snapshot, live Live) *auditor {
	a := newAuditor(snapshot)
	a.live, a.classes, a.vacancies = live, map[servicePort]map[endpointClass]bool{}, map[subsetOf]vacancy{}
	a.portFaults = map[sample]map[uint16]string{}
	return a
}

func (a *auditor) census() *census {
	if a.residents == nil {
		a.residents = takeCensus(a.live)
	}
	return a.residents
}

// reachOf returns the namespace in which a policy selects workloads.
func (a *auditor) reachOf(policy *ir.Source) string {
	if policy.Ref.Namespace == a.mesh.RootNamespace() {
		return everywhere
	}
	return policy.Ref.Namespace
}

// selector reports one that chooses no workload, and returns whether it did.
func (a *auditor) selector(object *ir.Source, field, namespace string, selector model.Labels) bool {
	if selector.Empty() || object.Fallback {
		return false
	}
	cause := a.census().unselected(namespace, selector, &a.hints)
	if cause != "" {
		a.warn(model.CodeSelectorMatchesNothing, object, field, cause, noEffect)
	}
	return cause != ""
}

func (a *auditor) vacantService(service *model.DescribedService) {
	if !hasOwnEndpoints(service) || service.Selector.Empty() {
		return
	}
	report := func(code model.Code, field, cause string) {
		a.findings = append(a.findings, model.Finding{Severity: model.Warning, Code: code, Object: service.Origin, Field: field, Cause: cause, Effect: "calls to it fail"})
	}
	if !slices.ContainsFunc(a.live.Shards(service.ServiceKey), func(shard model.KeyedShard) bool { return len(shard.Endpoints) > 0 }) {
		if cause := a.census().unselected(service.Namespace, service.Selector, &a.hints); cause != "" {
			report(model.CodeSelectorMatchesNothing, selectorField(service), cause)
			return
		}
	}
	for _, port := range service.Ports {
		if cause := a.unknownTargetPort(service, port); cause != "" {
			report(model.CodeUnknownTargetPort, "spec.ports", cause)
		}
	}
}

// vacantRoutes reports the destinations that get calls and have no endpoint, as a client of the set's own namespace finds them.
func (a *auditor) vacantRoutes(set resolve.RouteSet) {
	r := a.resolver(sample{namespace: set.Ref.Namespace}.client())
	check := func(list string, index int, destinations []ir.WeightedDestination) {
		for i, to := range destinations {
			if to.Weight == 0 && len(destinations) > 1 {
				continue
			}
			if v := a.vacantDestination(r, a.mesh.FullHost(to.Host, set.Ref.Namespace), to.Destination); v.cause != "" {
				if to.Subset != "" {
					v.cause = fmt.Sprintf("subset %q: %s", to.Subset, v.cause)
				}
				a.warn(model.CodeNoEndpoints, set.Source, destinationPath(model.ItemPath(list, index), i), v.cause, callsFail)
			}
		}
	}
	for i, route := range set.Object.HTTP {
		check("spec.http", i, route.Destinations)
	}
	for i, route := range set.Object.TLS {
		check("spec.tls", i, route.Destinations)
	}
	for i, route := range set.Object.TCP {
		check("spec.tcp", i, route.Destinations)
	}
}

func destinationPath(route string, index int) string {
	return model.ItemPath(route+".route", index) + ".destination"
}

type subsetOf struct {
	servicePort
	labels model.Labels
}

// vacantDestination takes one without a port to be vacant only if all ports are. One that does not exist is the other audit's.
func (a *auditor) vacantDestination(r resolve.Resolver, host string, to ir.Destination) (v vacancy) {
	service := r.Service(host)
	if service == nil {
		return v
	}
	for _, port := range service.Ports {
		if to.Port != 0 && to.Port != port.Number {
			continue
		}
		destination, exists := r.Destination(xds.ClusterName{Host: service.Host, Port: port.Number, Subset: to.Subset})
		if !exists {
			return vacancy{}
		}
		key := subsetOf{servicePort{service.ServiceKey, port.Number}, destination.Subset()}
		if _, known := a.vacancies[key]; !known {
			a.vacancies[key] = a.vacancyOf(service, port, key.labels)
		}
		if v = a.vacancies[key]; v.cause == "" {
			break
		}
	}
	return v
}
