package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// NotImported starts the cause where the client's Scope is at fault.
const NotImported = "the client's Sidecar does not import "

// WhyUnknown says why a target has no listener. Hosts holds every service's host, for a suggestion.
func (r Resolver) WhyUnknown(target string, hosts []string) string {
	host, port, ok := xds.SplitTarget(target)
	if !ok {
		return "it is not of the form HOST or HOST:PORT"
	}
	candidates := r.candidateHosts(host)
	if headless, _ := r.pod(r.podHost(host), 0); headless != nil {
		candidates = append(candidates, headless.Host)
	}
	for _, candidate := range candidates {
		hostConfig, service := r.Host(candidate), r.Service(candidate)
		switch {
		case len(hostConfig.Services) == 0:
		case hostConfig.ServiceFor(r.Client) == nil:
			return candidate + " is not exported to namespace " + r.Client.Namespace()
		case service == nil:
			return candidate + " is an alias that leads round in a circle"
		case !r.Imports(service.Namespace, service.Host):
			return NotImported + service.Host
		case port != 0 && !r.importsPort(service, port):
			return NotImported + "this port of " + service.Host
		case len(service.Ports) == 0 && service.Resolution != model.Alias:
			return service.Host + " has no ports"
		default:
			ports := make([]string, len(service.Ports))
			for i, port := range service.Ports {
				ports[i] = strconv.Itoa(int(port.Number))
			}
			return "name one of the ports of " + service.Host + ": " + cmp.Or(strings.Join(ports, ", "), "any, as it is an alias")
		}
	}
	// The suffix that most hosts share would make any two look near.
	suffix := ".svc." + r.Catalog.Mesh().Domain
	var known, namesakes []string
	for _, other := range slices.Sorted(slices.Values(hosts)) {
		known = append(known, strings.TrimSuffix(other, suffix))
		if strings.HasPrefix(other, host+".") {
			namesakes = append(namesakes, known[len(known)-1])
		}
	}
	hint := suggest.Hint(strings.TrimSuffix(r.candidateHosts(host)[0], suffix), known)
	if len(namesakes) > 0 {
		hint = fmt.Sprintf(" (did you mean %q?)", namesakes[0])
	}
	return "no service or VirtualService has this name" + hint
}

// ServiceOf returns the service that a route configuration is for, or nil.
func (r Resolver) ServiceOf(route xds.ClusterName) *model.DescribedService {
	service, _ := r.serviceOrPod(route.Host, route.Port)
	return service
}
