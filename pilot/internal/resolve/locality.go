package resolve

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Preference says which endpoints a client favours. It holds only as much of
// the client as its rule looks at, so clients in one zone share a spec. The
// zero value favours none.
type Preference struct {
	// Distribute gives each locality a share. It excludes the other fields.
	Distribute *networking.LocalityLoadBalancerSetting_Distribute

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

// preference applies the first that is set of: the DestinationRule's
// localityLbSetting, the service's traffic distribution, the mesh's setting.
func (m mesh) preference(client *model.TrackedProxy, service *model.Service, policy Policy) Preference {
	setting := localitySetting(policy.LoadBalancer.GetLocalityLbSetting(), policy.LoadBalancer.GetZoneAwareLbSetting())
	meshSetting := localitySetting(m.config.GetLocalityLbSetting(), m.config.GetZoneAwareLbSetting())
	switch {
	case setting != nil:
		if setting.GetEnabled() == nil && !enabled(meshSetting) {
			return Preference{}
		}
	case service.Distribution != model.AnyEndpoint:
		return m.preferenceNear(client, service.Distribution)
	case meshSetting == nil && policy.Outlier == nil:
		// Istio's default mesh has locality failover on, which takes effect with outlier detection.
		return Preference{}
	default:
		setting = meshSetting
	}
	if !enabled(setting) {
		return Preference{}
	}
	return preferenceBy(setting, client)
}

// preferenceNear goes by what is known of the client's place: two unknowns are not the same zone.
func (m mesh) preferenceNear(client *model.TrackedProxy, distribution model.Distribution) Preference {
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

func enabled(setting *networking.LocalityLoadBalancerSetting) bool {
	return setting.GetEnabled() == nil || setting.GetEnabled().GetValue()
}

func preferenceBy(setting *networking.LocalityLoadBalancerSetting, client *model.TrackedProxy) Preference {
	if len(setting.GetDistribute()) > 0 {
		for _, distribute := range setting.GetDistribute() {
			if client.Locality().Within(distribute.GetFrom()) {
				return Preference{Distribute: distribute}
			}
		}
		return Preference{}
	}
	p := Preference{Labels: wantLabels(client, setting.GetFailoverPriority()...)}
	if p.Labels.Empty() || len(setting.GetFailover()) > 0 {
		p.From = client.Locality()
	}
	for _, failover := range setting.GetFailover() {
		if failover.GetFrom() == client.Locality().Region {
			p.FailoverRegion = failover.GetTo()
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

// localitySetting approximates a zone-aware setting by priorities, which is as much of it as gRPC can follow.
func localitySetting(setting *networking.LocalityLoadBalancerSetting, zoneAware *networking.ZoneAwareLoadBalancerSetting) *networking.LocalityLoadBalancerSetting {
	if zoneAware == nil {
		return setting
	}
	setting = &networking.LocalityLoadBalancerSetting{Enabled: zoneAware.GetEnabled(), FailoverPriority: zoneAware.GetFailoverPriority()}
	for _, failover := range zoneAware.GetFailover() {
		setting.Failover = append(setting.Failover, &networking.LocalityLoadBalancerSetting_Failover{From: failover.GetFrom(), To: failover.GetTo()})
	}
	return setting
}
