package model

import (
	"cmp"
	"strings"
)

// The labels that every workload has in effect, whatever its own labels say.
const (
	RegionLabel  = "topology.kubernetes.io/region"
	ZoneLabel    = "topology.kubernetes.io/zone"
	SubZoneLabel = "topology.istio.io/subzone"
	NetworkLabel = "topology.istio.io/network"
	ClusterLabel = "topology.istio.io/cluster"
	NodeLabel    = "kubernetes.io/hostname"
)

// Label returns one of the workload's labels, those of its topology included.
func (w *Workload) Label(key, cluster string) string {
	return cmp.Or(w.topologyLabel(key, cluster), w.Labels.Get(key))
}

func (w *Workload) topologyLabel(key, cluster string) string {
	switch key {
	case RegionLabel:
		return w.Locality.Region
	case ZoneLabel:
		return w.Locality.Zone
	case SubZoneLabel:
		return w.Locality.SubZone
	case NetworkLabel:
		return w.Network
	case ClusterLabel:
		return cluster
	case NodeLabel:
		return w.Node
	default:
		return ""
	}
}

// Matches reports whether the workload has every label of selector, those of its topology included.
func (w *Workload) Matches(selector Labels, cluster string) bool {
	for key, want := range selector.All() {
		if w.Label(key, cluster) != want {
			return false
		}
		if _, set := w.Labels.Lookup(key); want == "" && !set {
			return false
		}
	}
	return true
}

// LabelledLocality reads the locality labels, in which dots may stand for slashes.
func LabelledLocality(labels Labels) string {
	text := cmp.Or(labels.Get("topology.istio.io/locality"), labels.Get("istio-locality"))
	if strings.Contains(text, "/") {
		return text
	}
	return strings.ReplaceAll(text, ".", "/")
}

// Within reports whether a locality matches a pattern such as "us-west/*" or "us-west/zone1".
func (l Locality) Within(pattern string) bool {
	want := ParseLocality(pattern)
	match := func(want, got string) bool { return want == "" || want == "*" || want == got }
	return match(want.Region, l.Region) && match(want.Zone, l.Zone) && match(want.SubZone, l.SubZone)
}

// Distribution is a service's wish for traffic to stay near its clients.
type Distribution uint8

// The distributions.
const (
	AnyEndpoint Distribution = iota
	PreferSameZone
	PreferSameNode
)

// DistributionAnnotation is Istio's annotation for a Service, its Namespace, or a ServiceEntry.
const DistributionAnnotation = "networking.istio.io/traffic-distribution"

// ParseDistribution reads a Service's trafficDistribution or the annotation, and reports whether it knows the value.
func ParseDistribution(text string) (Distribution, bool) {
	switch strings.ToLower(text) {
	case "preferclose", "prefersamezone":
		return PreferSameZone, true
	case "prefersamenode":
		return PreferSameNode, true
	default:
		return AnyEndpoint, text == ""
	}
}
