package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Preference says which endpoints a client favours. It holds only as much of
// the client as its rule looks at, so clients in one zone share a spec. The
// zero value favours none.
type Preference struct {
	// Distribute gives each locality a share. It excludes the other fields.
	Distribute model.List[ir.LocalityShare]

	// Labels lists the labels to match in order.
	// The fewer of them an endpoint matches before the first mismatch, the later it is used.
	Labels model.List[Label]
	// From, if set, then ranks endpoints by sub-zone, zone and region, and
	// those in FailoverRegion before the remaining ones.
	From           model.Locality
	FailoverRegion string
}

// Label is one label with its value.
type Label struct {
	Key, Value string
}

// preference applies the first that is set of: the BackendPolicy's
// localityLbSetting, the service's traffic distribution, the mesh's setting.
// A zone-aware setting is approximated by priorities.
func (m Mesh) preference(client *model.TrackedProxy, service *model.DescribedService, policy ir.TrafficPolicy) Preference {
	own, meshWide := policy.LoadBalancer.Get().Locality, m.Config.Locality
	switch {
	case own.IsSet():
	case service.Distribution != model.AnyEndpoint:
		return m.preferenceNear(client, service.Distribution)
	case !meshWide.IsSet() && !policy.Outlier.IsSet():
		// Istio's default mesh has locality failover on, which takes effect with outlier detection.
		return Preference{}
	}
	if !cmp.Or(own.Get().Enabled, meshWide.Get().Enabled).Or(true) {
		return Preference{}
	}
	setting := cmp.Or(own, meshWide).Get()
	// Unlike gRPC, Envoy leaves a tier only when it has ejected its endpoints. So, as in Istio, a sidecar has tiers only if it can.
	if client.IsManaged() && setting.Distribute.Empty() && !policy.Outlier.IsSet() {
		return Preference{}
	}
	return preferenceBy(setting, client)
}

// preferenceNear goes by what is known of the client's place: two unknowns are not the same zone.
func (m Mesh) preferenceNear(client *model.TrackedProxy, distribution model.Distribution) Preference {
	keys := []string{model.RegionLabel, model.ZoneLabel}
	if !m.gateways.Empty() { // Without them, all networks are one.
		keys = slices.Insert(keys, 0, model.NetworkLabel)
	}
	if distribution == model.PreferSameNode {
		keys = append(keys, model.SubZoneLabel, model.NodeLabel)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return client.Label(key) == "" })
	return Preference{Labels: wantLabels(client, keys...)}
}

func preferenceBy(setting ir.LocalityPolicy, client *model.TrackedProxy) Preference {
	if !setting.Distribute.Empty() {
		for distribute := range setting.Distribute.All() {
			if client.Locality().Within(distribute.From) {
				return Preference{Distribute: distribute.To}
			}
		}
		return Preference{}
	}
	p := Preference{Labels: wantLabels(client, setting.Priority.Slice()...)}
	if p.Labels.Empty() || !setting.Failover.Empty() {
		p.From = client.Locality()
	}
	for failover := range setting.Failover.All() {
		if failover.From == client.Locality().Region {
			p.FailoverRegion = failover.To
			break
		}
	}
	return p
}

// wantLabels pairs each key with the client's value, unless it is written "key=value".
func wantLabels(client *model.TrackedProxy, keys ...string) model.List[Label] {
	labels := make([]Label, len(keys))
	for i, text := range keys {
		key, value, fixed := strings.Cut(text, "=")
		if !fixed {
			value = client.Label(key)
		}
		labels[i] = Label{key, value}
	}
	return model.ListOf(labels...)
}
