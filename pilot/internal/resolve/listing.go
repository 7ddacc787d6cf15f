package resolve

import (
	"iter"
	"slices"
	"strconv"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// A gRPC client names the host that it wants. A sidecar has only a port, an address or its own labels to go by, so hosts are listed under those too.

// hostList is in order of name.
type hostList []string

// Equal implements Input.
func (l hostList) Equal(other Input) bool { return slices.Equal(l, other.(hostList)) }

type podIPs []model.PodIP

// Equal implements Input.
func (p podIPs) Equal(other Input) bool { return slices.Equal(p, other.(podIPs)) }

func portKey(port uint16) Key { return Key{Kind: PortKey, Name: strconv.Itoa(int(port))} }

func labelKey(namespace, label, value string) Key {
	return Key{LabelKey, namespace, label + "=" + value}
}

// selectorKeyOf returns the LabelKey that lists a service.
func selectorKeyOf(service *model.DescribedService) Key {
	for label, value := range service.Selector.All() {
		return labelKey(service.Namespace, label, value)
	}
	return Key{Kind: LabelKey, Namespace: service.Namespace}
}

func (k Key) listing(host string) string { return k.scope() + k.Name + keySeparator + host }

// scope starts the listings of all keys that differ only in Name.
func (k Key) scope() string { return keyOf(string(rune(k.Kind))+k.Namespace, "") }

func (s Services) listed(key Key) hostList {
	return slices.Collect(s.listings.keysUnder(key.listing("")))
}

func (r Resolver) listed(key Key) hostList { return r.Catalog.Lookup(key).(hostList) }

// listingKeys returns those that list a host.
func (s Services) listingKeys(host string) map[Key]bool {
	keys := map[Key]bool{}
	for _, service := range s.Of(host) {
		keys[selectorKeyOf(service)] = true
		if service.Resolution == model.Alias {
			keys[Key{Kind: AliasKey, Name: service.AliasFor}] = true
			continue
		}
		for _, port := range service.Ports {
			keys[portKey(port.Number)] = true
		}
		for _, vip := range service.VIPs {
			if vip.IsSingleIP() {
				keys[Key{AddressKey, vip.Cluster, vip.Addr().String()}] = true
			}
		}
	}
	for _, pod := range s.podIPs.get(host) {
		keys[Key{AddressKey, pod.Cluster, pod.IP.String()}] = true
		if pod.Unmeshed {
			keys[Key{UnmeshedKey, pod.Cluster, pod.IP.String()}] = true
		}
	}
	return keys
}

// Relisted yields each Key that has come to list a host, with true, and each that has ceased to.
func (s Services) Relisted(before Services, host string) iter.Seq2[Key, bool] {
	return func(yield func(Key, bool) bool) {
		old, now := before.listingKeys(host), s.listingKeys(host)
		for _, keys := range [...]map[Key]bool{old, now} {
			for key := range keys {
				if old[key] != now[key] && !yield(key, now[key]) {
					return
				}
			}
		}
	}
}

func (s Services) relist(before Services, host string) Services {
	for key, listed := range s.Relisted(before, host) {
		s.listings = s.listings.with(key.listing(host), struct{}{}, listed)
	}
	return s
}

func (s Snapshot) undefinedRoutes() (hosts hostList) {
	for _, sets := range [...]tree[*PatternRules[*ir.RouteSet]]{s.Index.routeSets.exact, s.Index.routeSets.wildcards} {
		for set := range sets.under("") {
			if host := set.Rules[0].Pattern; host != "*" && len(s.Services.Of(host)) == 0 {
				hosts = append(hosts, host)
			}
		}
	}
	slices.Sort(hosts)
	return hosts
}

// HasRoutesFor reports whether some RouteSet names exactly this host.
func (index *ConfigIndex) HasRoutesFor(host string) bool {
	return len(index.routeSets.lookup(host).Named(host)) > 0
}
