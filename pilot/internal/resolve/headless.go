package resolve

import (
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// pod reads a host as HOSTNAME.SERVICE, and returns a nil service unless that is headless and has the
// port, which may be 0. Host configs hold no endpoints, so the name exists whether or not such a pod does.
func (r Resolver) pod(host string, port uint16) (service *model.DescribedService, hostname string) {
	hostname, parent, _ := strings.Cut(host, ".")
	if hostname == "" || NamespaceOf(parent) == "" {
		return nil, ""
	}
	service = r.definition(r.Host(parent))
	if service == nil || !service.Headless {
		return nil, ""
	}
	if _, ok := service.Port(port); !ok && port != 0 {
		return nil, ""
	}
	return service, hostname
}

// podHost returns a dialled name in full, as it would be if it were a pod's.
func (r Resolver) podHost(host string) string {
	hostname, parent, found := strings.Cut(host, ".")
	if !found {
		return host
	}
	return hostname + "." + r.candidateHosts(parent)[0]
}

// serviceOrPod is service for a host that may be a pod's name, or an alias of one.
func (r Resolver) serviceOrPod(host string, port uint16) (service *model.DescribedService, hostname string) {
	service = r.Service(host)
	if service != nil && service.Resolution != model.Alias {
		return service, ""
	} else if service != nil {
		host = service.AliasFor
	}
	if headless, hostname := r.pod(host, port); headless != nil {
		return headless, hostname
	}
	return service, ""
}
