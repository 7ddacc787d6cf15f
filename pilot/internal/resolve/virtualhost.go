package resolve

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// OutboundRoutes is a sidecar's route table: "PORT" for all hosts that have the port, or "HOST:PORT" for the listener of one.
// A gateway's tables are of this type too.
type OutboundRoutes struct {
	readsNoEndpoints
	Name string
	// Groups has each domain once, since Envoy rejects a table in which one repeats, in any case.
	Groups model.List[HostGroup]
	// Unknown is the cluster for any other domain. If it is unset, those get status 404.
	Unknown xds.ClusterName
	// IsScope means that it is one of the scopes of a gateway's table.
	IsScope bool
}

// VirtualHost is the routes of one host, under all the names that an application may call it by.
type VirtualHost struct {
	Domains model.List[string]
	RouteConfig
	// RequiresTLS redirects plaintext requests to HTTPS.
	RequiresTLS bool
}

// Clusters implements Leading.
func (t OutboundRoutes) Clusters() (clusters []xds.ClusterName) {
	for group := range t.Groups.All() {
		clusters = append(clusters, group.Clusters()...)
	}
	return clusters
}

func (r Resolver) outboundRoutes(name string) ResourceSpec {
	if port, ok := xds.ParsePort(name); ok {
		return OutboundRoutes{Name: name, Groups: r.groupsOn(port), Unknown: r.unknownTraffic()}
	}
	host, portText, _ := strings.Cut(name, ":")
	port, ok := xds.ParsePort(portText)
	if !ok || len(r.servicesOn(port, hostList{host})) == 0 {
		return nil
	}
	routes, _ := r.route(xds.ClusterName{Host: host, Port: port}).(RouteConfig)
	return OutboundRoutes{Name: name, Groups: model.ListOf(groupOf(VirtualHost{Domains: model.ListOf("*"), RouteConfig: routes}))}
}

var layoutSeed = maphash.MakeSeed()

// groupsOn makes a group of each namespace. The sidecars of all others have it in common, since only its own know a host by its short name.
func (r Resolver) groupsOn(port uint16) model.List[HostGroup] {
	// No rule changes who has which domain, so an edit keeps this part, and all groups but one.
	layout := r.part("layout", func(r Resolver) HostGroup { return HostGroup{Hosts: model.ListOf(r.hostsWithoutRoutes(port)...)} }).Hosts
	grouped := map[string][]VirtualHost{}
	for host := range layout.All() {
		namespace := NamespaceOf(host.Name.Host)
		grouped[namespace] = append(grouped[namespace], host)
	}
	var groups []HostGroup
	ofLayout := "/" + strconv.FormatUint(maphash.Comparable(layoutSeed, layout), 36)
	for _, namespace := range slices.Sorted(maps.Keys(grouped)) {
		if group := r.part(namespace+ofLayout, func(r Resolver) HostGroup { return r.withRoutes(grouped[namespace]) }); !group.Hosts.Empty() {
			groups = append(groups, group)
		}
	}
	return model.ListOf(groups...)
}

func (r Resolver) withRoutes(hosts []VirtualHost) HostGroup {
	var routed []VirtualHost
	for _, host := range hosts {
		if routes, exists := r.route(host.Name).(RouteConfig); exists {
			routed = append(routed, VirtualHost{Domains: host.Domains, RouteConfig: routes})
		}
	}
	return groupOf(routed...)
}

// anyDomainOwner is no host. It keeps the domain that matches all for OutboundRoutes.Unknown.
const anyDomainOwner = "/"

func (r Resolver) hostsWithoutRoutes(port uint16) (hosts []VirtualHost) {
	// A host's own name comes before another's short one.
	owners := map[string]string{"*": anyDomainOwner, "*.": anyDomainOwner}
	claim := func(domain, host string) bool {
		domain = strings.ToLower(domain) // as Envoy compares them
		owners[domain] = cmp.Or(owners[domain], host)
		return owners[domain] == host
	}
	services := slices.DeleteFunc(r.servicesOn(port, r.listed(portKey(port))), func(s servicePort) bool {
		return !s.port.Speaks().MayBeHTTP() || r.awaitsDemand(s.DescribedService, port)
	})
	var undefined []string
	if port == defaultPort {
		undefined = r.undefinedRouteHosts()
	}
	for _, service := range services {
		claim(service.Host, service.Host)
	}
	for _, host := range undefined {
		claim(domainOf(host), host)
	}
	add := func(host string, domains []string) {
		for i, domain := range domains {
			domains[i] = strings.ToLower(domain)
		}
		slices.Sort(domains)
		domains = slices.DeleteFunc(slices.Compact(domains), func(domain string) bool { return !claim(domain, host) })
		if len(domains) > 0 {
			hosts = append(hosts, VirtualHost{Domains: model.ListOf(domains...), RouteConfig: RouteConfig{Name: xds.ClusterName{Host: host, Port: port}}})
		}
	}
	for _, service := range services {
		add(service.Host, r.domainsOf(service.DescribedService))
	}
	for _, host := range undefined {
		add(host, r.namesOf(domainOf(host)))
	}
	slices.SortFunc(hosts, func(a, b VirtualHost) int { return cmp.Compare(a.Name.Host, b.Name.Host) })
	return hosts
}

// undefinedRouteHosts returns the hosts for which the client has routes, and no service. As in Istio, those are served on port 80.
func (r Resolver) undefinedRouteHosts() (hosts []string) {
	for _, host := range r.listed(Key{Kind: UndefinedRoutesKey}) {
		if set, found := r.RouteSetOn(r.Host(host), defaultPort); found && set.Pattern == host {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// domainOf writes a host, which may be an IP address, as in a Host header.
func domainOf(host string) string {
	if strings.Contains(host, ":") {
		return "[" + host + "]"
	}
	return host
}

func (r Resolver) domainsOf(service *model.DescribedService) []string {
	domains := r.namesOf(service.Host)
	if service.Headless {
		for _, name := range slices.Clone(domains) {
			if strings.Count(name, ".") > 0 { // "*.echo" could be anybody's.
				domains = append(domains, "*."+name)
			}
		}
	}
	for _, alias := range r.aliasesOf(service.Host) {
		domains = append(domains, r.namesOf(alias)...)
	}
	for _, vip := range r.vipsOf(service) {
		if vip.IsSingleIP() {
			domains = append(domains, domainOf(vip.Addr().String()))
		}
	}
	return domains
}

// namesOf returns a host with the names that a pod's DNS search path turns into it.
func (r Resolver) namesOf(host string) []string {
	names := []string{host, host + "."}
	short, inCluster := strings.CutSuffix(host, ".svc."+r.Catalog.Mesh().Domain)
	name, namespace, qualified := strings.Cut(short, ".")
	if !inCluster || !qualified || strings.Contains(namespace, ".") || strings.HasPrefix(name, "*") {
		return names
	}
	if r.Client.In(namespace) {
		names = append(names, name)
	}
	return append(names, short, short+".svc")
}
