package resolve

import (
	"fmt"
	"slices"
	"strconv"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// destinationRule checks what a rule is for, and returns its host in full.
func (a *auditor) destinationRule(object *config.Object, spec *networking.DestinationRule) string {
	host := a.rules.mesh.fullHost(spec.GetHost(), object.Ref.Namespace)
	switch {
	case isWildcard(host):
		if !a.Partial && !a.anyService(host) {
			a.warn(object, "spec.host", "no service matches "+host, noEffect)
		}
	case a.mayExist(host) || a.aliased(object, "spec.host", host):
	case len(a.services.Of(host)) == 0:
		a.warn(object, "spec.host", a.noService(host), noEffect)
	default:
		a.policyPorts(object, "spec.trafficPolicy", spec.GetTrafficPolicy(), host)
		for i, subset := range spec.GetSubsets() {
			a.policyPorts(object, model.ItemPath("spec.subsets", i)+".trafficPolicy", subset.GetTrafficPolicy(), host)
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

func (a *auditor) policyPorts(object *config.Object, path string, policy *networking.TrafficPolicy, host string) {
	services := a.HostConfig(host).services
	for i, forPort := range policy.GetPortLevelSettings() {
		number := uint16(forPort.GetPort().GetNumber())
		if !slices.ContainsFunc(services, func(s *model.Service) bool { _, ok := portOf(s, number); return ok }) {
			a.warn(object, model.ItemPath(path+".portLevelSettings", i)+".port", noPort(services[0], number), "these settings have no effect")
		}
	}
}

func noPort(service *model.Service, number uint16) string {
	return fmt.Sprintf("%s has no port %d (it has %s)", service.Host, number, portList(service))
}

func portList(service *model.Service) string {
	if len(service.Ports) == 0 {
		return "none"
	}
	numbers := make([]string, len(service.Ports))
	for i, port := range service.Ports {
		numbers[i] = strconv.Itoa(int(port.Number))
	}
	return some(numbers)
}

// aliased reports a rule for an ExternalName Service that leads into the mesh.
func (a *auditor) aliased(object *config.Object, field, host string) bool {
	service := a.resolver(sample{namespace: object.Ref.Namespace}.client()).service(host)
	if service == nil || service.Host == host {
		return false
	}
	a.warn(object, field, host+" is an alias of "+service.Host, "clients get the rules of that host, and not this one")
	return true
}

// routedHost checks a VirtualService's host. One without a service is a feature, unless it looks like a Service's name.
func (a *auditor) routedHost(object *config.Object, field, host string) {
	if isWildcard(host) || a.aliased(object, field, host) || len(a.services.Of(host)) > 0 {
		return
	}
	if len(a.services.Of(expandShortName(host, "", a.Domain))) > 0 || namespaceOf(host) != "" && !a.mayExist(host) {
		a.warn(object, field, a.noService(host), "the routes apply to this name alone, and to no service")
	}
}
