package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// Health says whether an endpoint may get traffic. Lower is better.
type Health uint8

// The health states.
const (
	Ready Health = iota
	// Terminating endpoints still serve, and are used only when none is ready.
	Terminating
	Unready
)

func (h Health) String() string { return [...]string{"ready", "terminating", "unready"}[h] }

// Locality is where a workload runs. Any part may be empty.
type Locality struct {
	Region, Zone, SubZone string
}

// ParseLocality reads "region/zone/subzone", of which later parts are optional.
func ParseLocality(text string) Locality {
	var l Locality
	l.Region, text, _ = strings.Cut(text, "/")
	l.Zone, l.SubZone, _ = strings.Cut(text, "/")
	return l
}

func (l Locality) String() string {
	return strings.TrimRight(l.Region+"/"+l.Zone+"/"+l.SubZone, "/")
}

// Compare orders localities by region, zone and sub-zone.
func (l Locality) Compare(other Locality) int {
	return cmp.Or(cmp.Compare(l.Region, other.Region), cmp.Compare(l.Zone, other.Zone), cmp.Compare(l.SubZone, other.SubZone))
}

// Workload describes what stands behind an endpoint: a pod, a VM or a process.
type Workload struct {
	// Name is that of the pod, entry or registration. It may be empty.
	Name           string
	Labels         Labels
	ServiceAccount string
	Locality       Locality
	Network        string
	Node           string
	// Weight is relative to other endpoints. Zero counts as one.
	Weight    uint32
	Dataplane Dataplane
}

// Draining reports whether the workload has Istio's label for taking it out of its services.
func (w *Workload) Draining() bool { return w.Labels.Get("istio.io/draining") != "" }

// Address is where a workload listens: an IP, one IP of each family, or a DNS name.
type Address struct {
	// IP has no zone and is never IPv4-mapped. It is unset if Hostname is set.
	IP netip.Addr
	// SecondIP is the other family's address of a dual-stack workload.
	SecondIP netip.Addr
	Hostname string
}

// Host returns the name or the first IP.
func (a Address) Host() string {
	if a.Hostname != "" {
		return a.Hostname
	}
	return a.IP.String()
}

// Endpoint is one workload behind one port of a service.
type Endpoint struct {
	Address
	// ServicePort is the port that clients dial; Port is the one that the workload listens on.
	ServicePort uint16
	Port        uint16
	Health      Health
	// Workload is never nil.
	Workload *Workload
}

// Equal compares endpoints by value, workloads included.
func (e Endpoint) Equal(other Endpoint) bool {
	return e.Address == other.Address && e.ServicePort == other.ServicePort && e.Port == other.Port &&
		e.Health == other.Health && (e.Workload == other.Workload || *e.Workload == *other.Workload)
}

func equalEndpoints(a, b []Endpoint) bool { return slices.EqualFunc(a, b, Endpoint.Equal) }

// SortEndpoints puts endpoints in a total order, by service port and then by
// address, so that equal sets give equal slices.
func SortEndpoints(endpoints []Endpoint) {
	slices.SortFunc(endpoints, func(a, b Endpoint) int {
		if order := cmp.Or(cmp.Compare(a.ServicePort, b.ServicePort), a.IP.Compare(b.IP)); order != 0 {
			return order
		}
		return cmp.Or(
			cmp.Compare(a.Hostname, b.Hostname),
			cmp.Compare(a.Port, b.Port),
			cmp.Compare(a.Health, b.Health),
			b.SecondIP.Compare(a.SecondIP),
			a.Workload.compare(b.Workload),
		)
	})
}

func (w *Workload) compare(other *Workload) int {
	return cmp.Or(
		cmp.Compare(w.Name, other.Name),
		cmp.Compare(w.Labels.pairs, other.Labels.pairs),
		cmp.Compare(w.ServiceAccount, other.ServiceAccount),
		w.Locality.Compare(other.Locality),
		cmp.Compare(w.Network, other.Network),
		cmp.Compare(w.Node, other.Node),
		cmp.Compare(w.Weight, other.Weight),
		cmp.Compare(w.Dataplane, other.Dataplane),
	)
}

// Dialable reports whether a client could connect to ip: it names one host, and needs no zone.
func Dialable(ip netip.Addr) bool {
	plain := ip.Unmap()
	return ip.Zone() == "" && (plain.IsGlobalUnicast() || plain.IsLoopback() || plain.Is4() && plain.IsLinkLocalUnicast())
}
