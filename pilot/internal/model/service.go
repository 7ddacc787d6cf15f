package model

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// ServiceKey identifies a service. ServiceEntries in different namespaces may
// claim one host; they stay apart, so that none can add endpoints to another's.
type ServiceKey struct {
	Host      string // lower case, no trailing dot
	Namespace string
}

// KubeServiceKey returns the key of the Kubernetes Service name in namespace.
func KubeServiceKey(name, namespace, domain string) ServiceKey {
	return ServiceKey{Host: name + "." + namespace + ".svc." + domain, Namespace: namespace}
}

// Resolution says how a service's endpoints are found.
type Resolution uint8

// The resolutions.
const (
	Static        Resolution = iota // endpoints are IP addresses
	DNS                             // endpoints may be names, which the client resolves
	DNSRoundRobin                   // like DNS, but one address is used at a time
	Alias                           // another name for AliasFor: an ExternalName Service
	Passthrough                     // a sidecar connects to the address that its application dialled
	DynamicDNS                      // a sidecar resolves the name that its application asked for
)

// Port is a port that clients dial.
type Port struct {
	Number uint16
	Name   string
	// Protocol is as declared, in upper case, such as GRPC, HTTP2 or TCP. It may be empty.
	Protocol string
	// TargetNumber or TargetName is the port on selected workloads. Both may be unset.
	TargetNumber uint16
	TargetName   string
}

// Service is the definition of a service, without its endpoints.
type Service struct {
	ServiceKey
	// Origin is the object that defines the service.
	Origin  ObjectRef
	Created time.Time
	// Ports is sorted by number, each number once.
	Ports []Port
	// Addresses holds the cluster IPs, or a ServiceEntry's addresses.
	Addresses []netip.Prefix
	AliasFor  string
	// Selector chooses workloads in the service's namespace. An empty one chooses none.
	Selector Labels
	ExportTo ExportTo
	// SessionCookie, as NAME or NAME:PATH, keeps a session on one endpoint.
	SessionCookie string
	// SubjectAltNames are identities that the service may have beside those of its workloads.
	SubjectAltNames List[string]
	Gateway         GatewayRole
	Resolution      Resolution
	Distribution    Distribution
	// MeshExternal marks a ServiceEntry whose workloads are not part of the mesh, and have none of its certificates.
	MeshExternal bool
	// Headless marks a Service without a cluster IP. Its pods have names of their own.
	Headless bool
	// NodeLocal keeps calls on the client's node.
	NodeLocal bool
	// DNSEndpoints holds the endpoints by cluster, if there is a DNS name among several.
	// They belong to the definition then, since gRPC's routes have to divide the calls.
	DNSEndpoints map[string][]Endpoint
}

// MaxBalancedNames bounds the DNS names among which a route divides a service's calls.
const MaxBalancedNames = 16

// Equal reports whether two services, either of which may be nil, say the same.
func (s *Service) Equal(other *Service) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	return s.ServiceKey == other.ServiceKey && s.Origin == other.Origin && s.Created.Equal(other.Created) &&
		slices.Equal(s.Ports, other.Ports) && s.Resolution == other.Resolution && s.AliasFor == other.AliasFor &&
		s.Selector == other.Selector && s.Distribution == other.Distribution &&
		s.SessionCookie == other.SessionCookie && s.MeshExternal == other.MeshExternal && s.SubjectAltNames == other.SubjectAltNames &&
		s.Gateway == other.Gateway && slices.Equal(s.ExportTo, other.ExportTo) && s.Headless == other.Headless &&
		slices.Equal(s.Addresses, other.Addresses) && s.NodeLocal == other.NodeLocal && maps.EqualFunc(s.DNSEndpoints, other.DNSEndpoints, equalEndpoints)
}

// DescribedService is a definition, with what all of the service's shards add to it.
type DescribedService struct {
	*Service
	// VIPs holds their Addresses.
	VIPs []VIP
	// TLSClaims is what their workloads say.
	TLSClaims TLSClaims
	// HasUnselected means that some workload lacks the labels of Selector.
	HasUnselected bool
	// AllSidecars means that it has workloads, and each has a sidecar.
	AllSidecars bool
}

// Equal reports whether two services say the same.
func (s *DescribedService) Equal(other *DescribedService) bool {
	return s.Service.Equal(other.Service) && slices.Equal(s.VIPs, other.VIPs) &&
		s.TLSClaims == other.TLSClaims && s.HasUnselected == other.HasUnselected && s.AllSidecars == other.AllSidecars
}

// NeedsSidecar reports whether only a client that sees its application's connections can call the service.
func (s *Service) NeedsSidecar() bool {
	return s.Resolution == Passthrough || s.Resolution == DynamicDNS || strings.HasPrefix(s.Host, "*")
}

// Port finds a port by number.
func (s *Service) Port(number uint16) (Port, bool) {
	for _, port := range s.Ports {
		if port.Number == number {
			return port, true
		}
	}
	return Port{}, false
}

func (s *Service) withPortsOf(other *Service) *Service {
	ports := SortPorts(slices.Concat(s.Ports, other.Ports))
	if len(ports) == len(s.Ports) {
		return s
	}
	merged := *s
	merged.Ports = ports
	return &merged
}

// SortPorts sorts ports by number in place, and keeps the first of each number.
func SortPorts(ports []Port) []Port {
	slices.SortStableFunc(ports, func(a, b Port) int { return cmp.Compare(a.Number, b.Number) })
	return slices.CompactFunc(ports, func(a, b Port) bool { return a.Number == b.Number })
}

// ExportTo lists the namespaces that see an object, as Istio writes it: "*" is
// all, "." the object's own and "~" none. An empty list means all.
type ExportTo []string

// Includes reports whether an object in namespace owner is visible from viewer.
func (e ExportTo) Includes(owner, viewer string) bool {
	return e.reaches(owner, func(namespace string) bool { return namespace == viewer })
}

func (e ExportTo) reaches(owner string, viewerIn func(namespace string) bool) bool {
	return len(e) == 0 || slices.ContainsFunc(e, func(to string) bool {
		if to == "." {
			return viewerIn(owner)
		}
		return to == "*" || viewerIn(to)
	})
}

// Protocols holds those that a Port may declare.
var Protocols = []string{"GRPC", "GRPC-WEB", "HTTP", "HTTP2", "HTTPS", "HTTP_PROXY", "TCP", "TLS", "UDP", "MONGO", "MYSQL", "REDIS"}

// MaxAliasHops ends a cycle of ExternalName Services.
const MaxAliasHops = 8
