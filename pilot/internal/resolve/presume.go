package resolve

import (
	"cmp"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// ResolveIfDefined returns what the name of a listener or a cluster would mean if its host had a service of IP addresses
// with its port. A listener's short name is taken for a Kubernetes Service's, unless literal is set.
func (r Resolver) ResolveIfDefined(typ xds.Type, text string, literal bool) ResourceSpec {
	name, ok := xds.ParseClusterName(text)
	if typ == xds.Listener {
		name.Host, name.Port, ok = xds.SplitTarget(text)
		if ok {
			candidates := r.candidateHosts(name.Host)
			name.Host = candidates[0]
			if literal {
				name.Host = candidates[len(candidates)-1]
			}
		}
	}
	if !ok || !name.IsOutbound() {
		return nil
	}
	key := model.ServiceKey{Host: name.Host, Namespace: cmp.Or(NamespaceOf(name.Host), r.Client.Namespace())}
	r.Catalog = withService{r.Catalog, &model.Service{ServiceKey: key, Ports: []model.Port{{Number: name.Port}}, ExportTo: model.ExportTo{"*"}}}
	return r.Resolve(typ, text)
}

// withService is a Catalog in which one more host is defined.
type withService struct {
	Catalog
	service *model.Service
}

func (c withService) Lookup(key Key) Input {
	input := c.Catalog.Lookup(key)
	if host, ok := input.(HostConfig); ok && key.Name == c.service.Host && len(host.Services) == 0 {
		host.Services = []*model.Service{c.service}
		return host
	}
	return input
}
