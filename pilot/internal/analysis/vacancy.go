package analysis

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// vacancy is why a destination has no endpoint that serves. The zero value means that it has one.
type vacancy struct {
	cause string
	// ofSubset means that the subset's labels are at fault. Otherwise field is one of the service's, or is empty.
	ofSubset bool
	field    string
}

// servicePort names the endpoints of one port.
type servicePort struct {
	service model.ServiceKey
	port    uint16
}

// endpointClass is all that tells a port's endpoints apart, to a subset.
type endpointClass struct {
	cluster  string
	workload model.Workload
}

// classesOn returns the sorts of endpoint behind a port, and whether any of each sort serves.
func (a *auditor) classesOn(service *model.DescribedService, port model.Port) map[endpointClass]bool {
	key := servicePort{service.ServiceKey, port.Number}
	if a.classes[key] == nil {
		classes := map[endpointClass]bool{}
		for _, shard := range a.live.Shards(service.ServiceKey) {
			number := numberIn(shard, port)
			for _, e := range shard.Endpoints {
				if w := e.Workload; e.ServicePort == number {
					class := endpointClass{shard.Key.Cluster, model.Workload{Labels: w.Labels, Locality: w.Locality, Network: w.Network, Node: w.Node}}
					classes[class] = classes[class] || e.Health != model.Unready
				}
			}
		}
		a.classes[key] = classes
	}
	return a.classes[key]
}

// anyServes settles the usual case at the first endpoint, where classesOn would visit and remember all.
func (a *auditor) anyServes(service *model.DescribedService, port model.Port) bool {
	return slices.ContainsFunc(a.live.Shards(service.ServiceKey), func(shard model.KeyedShard) bool {
		number := numberIn(shard, port)
		return slices.ContainsFunc(shard.Endpoints, func(e model.Endpoint) bool { return e.ServicePort == number && e.Health != model.Unready })
	})
}

func numberIn(shard model.KeyedShard, port model.Port) uint16 {
	return endpoints.PortInShard(resolve.Backends{Port: port.Number, PortName: port.Name}, shard.Service)
}

// hasOwnEndpoints is false where a client finds them by DNS, or is told them by its application.
func hasOwnEndpoints(service *model.DescribedService) bool { return service.Resolution == model.Static }

func (a *auditor) vacancyOf(service *model.DescribedService, port model.Port, subset model.Labels) vacancy {
	if !hasOwnEndpoints(service) || subset.Empty() && a.anyServes(service, port) {
		return vacancy{}
	}
	classes, unready := a.classesOn(service, port), false
	for class, serves := range classes {
		if class.workload.Matches(subset, class.cluster) {
			if serves {
				return vacancy{}
			}
			unready = true
		}
	}
	switch {
	case unready && subset.Empty():
		return vacancy{cause: fmt.Sprintf("no endpoint of %s:%d is ready", service.Host, port.Number)}
	case unready:
		return vacancy{cause: fmt.Sprintf("no endpoint of %s:%d with the labels %.200s is ready", service.Host, port.Number, subset)}
	case len(classes) > 0:
		return vacancy{ofSubset: true, cause: fmt.Sprintf("no endpoint of %s has the labels %.200s%s", service.Host, subset, labelsInstead(classes, subset))}
	}
	if cause := a.census().unselected(service.Namespace, service.Selector, &a.hints); cause != "" {
		return vacancy{field: selectorField(service), cause: service.Host + " has no endpoints, since " + cause}
	}
	if cause := a.unknownTargetPort(service, port); cause != "" {
		return vacancy{field: "spec.ports", cause: cause}
	}
	return vacancy{cause: fmt.Sprintf("%s:%d has no endpoints", service.Host, port.Number)}
}

func selectorField(service *model.DescribedService) string {
	if service.Origin.Kind == "Service" {
		return "spec.selector"
	}
	return "spec.workloadSelector"
}

// labelsInstead words the values that endpoints have of the first label that all of them lack.
func labelsInstead(classes map[endpointClass]bool, subset model.Labels) string {
	for key, wanted := range subset.All() {
		values := map[string]bool{}
		for class := range classes {
			if value := class.workload.Label(key, class.cluster); value != "" {
				values[value] = true
			}
		}
		if len(values) == 0 {
			return fmt.Sprintf(" (none has the label %.100s)", key)
		} else if !values[wanted] {
			return fmt.Sprintf(" (their %.100s is %s)", key, joinFirstFew(slices.Sorted(maps.Keys(values))))
		}
	}
	return ""
}

// unknownTargetPort says that a Service selects pods, and that none has the port which it names. Or else it returns "".
func (a *auditor) unknownTargetPort(service *model.DescribedService, port model.Port) string {
	if port.TargetName == "" || service.Selector.Empty() || service.Origin.Kind != "Service" || len(a.classesOn(service, port)) > 0 {
		return ""
	}
	names, anyPod := map[string]bool{}, false
	for r := range a.census().selected(service.Namespace, service.Selector) {
		anyPod = true
		for own := range r.Ports.All() {
			names[own.Name] = true
		}
	}
	if !anyPod || names[port.TargetName] {
		return ""
	}
	have := "they name none"
	if len(names) > 0 {
		have = "they have " + joinFirstFew(slices.Sorted(maps.Keys(names)))
	}
	return fmt.Sprintf("the targetPort of %s:%d is %q, but its pods have no container port of that name (%s)", service.Host, port.Number, port.TargetName, have)
}
