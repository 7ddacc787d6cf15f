package analysis

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// backendPolicy checks what a rule is for, and returns its host in full.
func (a *auditor) backendPolicy(spec *ir.BackendPolicy) string {
	object := spec.Source
	host := a.mesh.FullHost(spec.Host, object.Ref.Namespace)
	switch {
	case isWildcard(host):
		if !a.partial && !a.anyService(host) {
			a.warn(model.CodeUnknownReference, object, "spec.host", "no service matches "+host, noEffect)
		}
	case a.mayExist(host) || a.aliased(object, "spec.host", host):
	case len(a.services.Of(host)) == 0:
		a.warn(model.CodeUnknownReference, object, "spec.host", a.noService(host), noEffect)
	default:
		a.policyPorts(object, "spec.trafficPolicy", spec.Policy, host)
		for i, subset := range spec.Subsets {
			a.policyPorts(object, model.ItemPath("spec.subsets", i)+".trafficPolicy", subset.Policy, host)
		}
	}
	return host
}

func (a *auditor) anyService(pattern string) bool {
	for range a.services.Matching(pattern) {
		return true
	}
	return false
}

func (a *auditor) policyPorts(object *ir.Source, path string, policy *ir.PolicyByPort, host string) {
	if policy == nil {
		return
	}
	services := a.hostConfig(host).Services
	for i, forPort := range policy.Ports {
		number := forPort.Port
		if !slices.ContainsFunc(services, func(s *model.DescribedService) bool { _, ok := resolve.PortOf(s, number); return ok }) {
			a.warn(model.CodeUnknownReference, object, model.ItemPath(path+".portLevelSettings", i)+".port", noPort(services[0], number), "these settings have no effect")
		}
	}
}

func noPort(service *model.DescribedService, number uint16) string {
	return fmt.Sprintf("%s has no port %d (it has %s)", service.Host, number, portList(service))
}

func portList(service *model.DescribedService) string {
	if len(service.Ports) == 0 {
		return "none"
	}
	numbers := make([]string, len(service.Ports))
	for i, port := range service.Ports {
		numbers[i] = strconv.Itoa(int(port.Number))
	}
	return joinFirstFew(numbers)
}

// aliased reports a rule for an ExternalName Service that leads into the mesh.
func (a *auditor) aliased(object *ir.Source, field, host string) bool {
	service := a.resolver(sample{namespace: object.Ref.Namespace}.client()).Service(host)
	if service == nil || service.Host == host {
		return false
	}
	a.warn(model.CodeUnknownReference, object, field, host+" is an alias of "+service.Host, "clients get the rules of that host, and not this one")
	return true
}

// routedHost checks a VirtualService's host. One without a service is a feature, unless it looks like a Service's name.
func (a *auditor) routedHost(object *ir.Source, field, host string) {
	if isWildcard(host) || a.aliased(object, field, host) || len(a.services.Of(host)) > 0 {
		return
	}
	if len(a.services.Of(resolve.ExpandShortName(host, "", a.mesh.Domain))) > 0 || resolve.NamespaceOf(host) != "" && !a.mayExist(host) {
		a.warn(model.CodeUnknownReference, object, field, a.noService(host), "the routes apply to this name alone, and to no service")
	}
}
