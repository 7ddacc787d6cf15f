package resolve

import (
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// gatewayIndex is the part of a ConfigIndex that only gateways read.
type gatewayIndex struct {
	// gateways holds each under every GatewaysKey that lists it.
	gateways tree[*ir.Gateway]
	// attached is by server, subgroup and host, and groups counts those of each group.
	attached tree[RouteSet]
	groups   tree[groupUse]
	// backends counts the RouteSets by which a gateway leads to a host. A delegate's count for the gateway "".
	backends   tree[backendUse]
	backendTLS tree[*ir.BackendTLS]
}

// gatewayList is the oldest first.
type gatewayList []*ir.Gateway

// Equal implements Input.
func (l gatewayList) Equal(other Input) bool { return slices.Equal(l, other.(gatewayList)) }

// attachedRoutes is those for one group or subgroup of hosts.
type attachedRoutes []RouteSet

type groupUse struct {
	group string
	count int
}

func isWildcard(pattern string) bool { return strings.HasPrefix(pattern, "*") }

// Equal implements Input.
func (a attachedRoutes) Equal(other Input) bool { return slices.Equal(a, other.(attachedRoutes)) }

type backendUse struct {
	gateway string
	count   int
}

// backendConfig is what gateways need to know of a host.
type backendConfig struct {
	// gateways names those whose routes lead to it.
	gateways []string
	// policies is the oldest first.
	policies []*ir.BackendTLS
}

// Equal implements Input.
func (b backendConfig) Equal(input Input) bool {
	other := input.(backendConfig)
	return slices.Equal(b.gateways, other.gateways) && slices.Equal(b.policies, other.policies)
}

// The GatewaysKeys. The namespace "" has those that select in any.
func gatewaysIn(namespace string) Key { return Key{Kind: GatewaysKey, Namespace: namespace} }
func gatewayNamed(name string) Key    { return Key{Kind: GatewaysKey, Name: name} }

var autoPassthroughGateways = Key{Kind: GatewaysKey, Namespace: "*"}

func isAutoPassthrough(server ir.Server) bool {
	return server.TLS.Get().Mode == ir.AutoPassthrough && !server.Closed
}

func (x *gatewayIndex) lookup(key Key) Input {
	switch key.Kind {
	case GatewaysKey:
		return gatewayList(slices.SortedFunc(x.gateways.under(key.listing("")), ByAge))
	case AttachedKey:
		return attachedRoutes(slices.Collect(x.attached.under(keyOf(key.Name, key.Namespace+"/"))))
	case AttachedGroupsKey:
		var groups hostList
		for use := range x.groups.under(keyOf(key.Name, key.Namespace)) {
			if !isInEveryScope(use.group) {
				groups = append(groups, use.group)
			}
		}
		return groups
	default:
		prefix := keyOf(key.Name, "")
		config := backendConfig{policies: slices.SortedFunc(x.backendTLS.under(prefix), ByAge)}
		for use := range x.backends.under(prefix) {
			config.gateways = append(config.gateways, use.gateway)
		}
		return config
	}
}

func (index *ConfigIndex) editGateways(e edit, affected *Affected) {
	x := &index.forGateways
	x.attached, x.groups, x.backends = x.attached.asDraft(), x.groups.asDraft(), x.backends.asDraft()
	defer func() {
		x.attached, x.groups, x.backends = x.attached.finished(), x.groups.finished(), x.backends.finished()
	}()
	for _, object := range e.objects {
		present := !e.gone[object.Origin()]
		switch spec := object.(type) {
		case *ir.Gateway:
			keys := []Key{gatewaysIn(spec.Namespace), gatewayNamed(spec.Name)}
			if slices.ContainsFunc(spec.Servers, isAutoPassthrough) {
				keys = append(keys, autoPassthroughGateways)
			}
			for _, key := range keys {
				x.gateways = x.gateways.with(key.listing(spec.Key()), spec, present)
			}
			affected.Keys = append(affected.Keys, keys...)
		case *ir.BackendTLS:
			for _, port := range spec.Ports {
				x.backendTLS = x.backendTLS.with(keyOf(port.Host, spec.Key()), spec, present)
				affected.Keys = append(affected.Keys, Key{Kind: BackendKey, Name: port.Host})
			}
		case *ir.RouteSet:
			index.editAttachments(spec, present, affected)
		}
	}
	index.Mesh.hasAutoPassthrough = len(x.lookup(autoPassthroughGateways).(gatewayList)) > 0
}

func (index *ConfigIndex) editAttachments(set *ir.RouteSet, present bool, affected *Affected) {
	x, gateways := &index.forGateways, map[string]bool{}
	if len(set.Hosts) == 0 {
		gateways[""] = true
		affected.Keys = append(affected.Keys, Key{Kind: DelegateKey, Name: RouteSetOf(set).ObjectName().String()})
	}
	for _, attachment := range set.Attachments {
		gateways[attachment.Gateway] = true
		rule := RouteSetOf(set)
		for _, host := range attachment.Hosts {
			rule.Pattern = host
			if !set.Merges {
				rule.Pattern = index.Mesh.FullHost(host, set.Ref.Namespace)
			}
			x.attach(attachment.To, rule, present, affected)
		}
	}
	for gateway := range gateways {
		for host := range index.destinationHosts(set) {
			use := backendUse{gateway, x.backends.get(keyOf(host, gateway)).count - 1}
			if present {
				use.count += 2
			}
			x.backends = x.backends.with(keyOf(host, gateway), use, use.count > 0)
			affected.Keys = append(affected.Keys, Key{Kind: BackendKey, Name: host})
		}
	}
}

func (x *gatewayIndex) attach(server string, rule RouteSet, present bool, affected *Affected) {
	group, subgroup, before := groupOfPattern(rule.Pattern), subgroupOf(rule.Pattern), x.attached.len()
	x.attached = x.attached.with(keyOf(server, subgroup+"/"+keyOf(rule.Pattern, rule.Key())), rule, present)
	use := groupUse{group, x.groups.get(keyOf(server, group)).count + x.attached.len() - before}
	x.groups = x.groups.with(keyOf(server, group), use, use.count > 0)
	affected.Keys = append(affected.Keys, Key{AttachedKey, group, server}, Key{AttachedKey, subgroup, server})
	affected.Keys = append(affected.Keys, groupListings(server, group)...)
}

// namedDelegate is empty if there is none.
type namedDelegate struct{ RouteSet }

// Equal implements Input.
func (d namedDelegate) Equal(other Input) bool { return d == other.(namedDelegate) }

// Gateways returns all, the oldest first.
func (index *ConfigIndex) Gateways() []*ir.Gateway {
	unique := map[*ir.Gateway]bool{}
	for gateway := range index.forGateways.gateways.under("") {
		unique[gateway] = true
	}
	return slices.SortedFunc(maps.Keys(unique), ByAge)
}

// GatewaysNamed returns the Gateway that routes know by a name, if there is one.
func (index *ConfigIndex) GatewaysNamed(name string) []*ir.Gateway {
	return index.forGateways.lookup(gatewayNamed(name)).(gatewayList)
}
