package resolve

import (
	"cmp"
	"slices"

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
	return r.presuming(name).Resolve(typ, text)
}

// RoutesIfDefined returns what a sidecar's or a gateway's route table would be if the hosts of some clusters had services.
// It returns nil if they all have.
func (r Resolver) RoutesIfDefined(table string, clusters []string) ResourceSpec {
	var undefined []xds.ClusterName
	for _, text := range clusters {
		if name, ok := xds.ParseClusterName(text); ok && name.IsOutbound() && len(r.Host(name.Host).Services) == 0 {
			undefined = append(undefined, name)
		}
	}
	if len(undefined) == 0 {
		return nil
	}
	return r.presuming(undefined...).Resolve(xds.Route, table)
}

func (r Resolver) presuming(clusters ...xds.ClusterName) Resolver {
	with := withServices{r.Catalog, map[string]*model.DescribedService{}, map[Key]hostList{}}
	for _, name := range clusters {
		service := with.services[name.Host]
		if service == nil {
			key := model.ServiceKey{Host: name.Host, Namespace: cmp.Or(NamespaceOf(name.Host), r.Client.Namespace())}
			service = &model.DescribedService{Service: &model.Service{ServiceKey: key, ExportTo: model.ExportTo{"*"}}}
			with.services[name.Host] = service
		}
		if _, has := service.Port(name.Port); !has {
			service.Ports = append(service.Ports, model.Port{Number: name.Port})
			with.listings[portKey(name.Port)] = append(with.listings[portKey(name.Port)], name.Host)
		}
	}
	r.Catalog = with
	return r
}

// withServices is a Catalog in which more hosts are defined.
type withServices struct {
	Catalog
	services map[string]*model.DescribedService
	listings map[Key]hostList
}

func (c withServices) Lookup(key Key) Input {
	switch input := c.Catalog.Lookup(key).(type) {
	case HostInput:
		if service := c.services[key.Name]; service != nil && len(input.Services) == 0 {
			input.Services = []*model.DescribedService{service}
		}
		return input
	case definitions:
		if service := c.services[key.Name]; service != nil && len(input) == 0 {
			return definitions{service}
		}
		return input
	case hostList:
		if key.Kind == UndefinedRoutesKey {
			return slices.DeleteFunc(input, func(host string) bool { return c.services[host] != nil })
		}
		return hostList(slices.Compact(slices.Sorted(slices.Values(slices.Concat(input, c.listings[key])))))
	default:
		return input
	}
}
