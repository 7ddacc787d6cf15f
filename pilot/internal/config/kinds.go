package config

import (
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
)

// Kind describes a type of resource that pilotd acts on.
type Kind struct {
	Group, Name, Plural string
	// Versions is in order of preference. All of them have the same schema.
	Versions []string

	newSpec func() proto.Message
}

const (
	networkingGroup = "networking.istio.io"
	securityGroup   = "security.istio.io"
)

var (
	networkingVersions = []string{"v1", "v1beta1", "v1alpha3"}
	securityVersions   = []string{"v1", "v1beta1"}
)

// The kinds that pilotd acts on.
var (
	ServiceEntry        = newKind[*networking.ServiceEntry](networkingGroup, "ServiceEntry", "serviceentries", networkingVersions)
	WorkloadEntry       = newKind[*networking.WorkloadEntry](networkingGroup, "WorkloadEntry", "workloadentries", networkingVersions)
	DestinationRule     = newKind[*networking.DestinationRule](networkingGroup, "DestinationRule", "destinationrules", networkingVersions)
	VirtualService      = newKind[*networking.VirtualService](networkingGroup, "VirtualService", "virtualservices", networkingVersions)
	Sidecar             = newKind[*networking.Sidecar](networkingGroup, "Sidecar", "sidecars", networkingVersions)
	PeerAuthentication  = newKind[*security.PeerAuthentication](securityGroup, "PeerAuthentication", "peerauthentications", securityVersions)
	AuthorizationPolicy = newKind[*security.AuthorizationPolicy](securityGroup, "AuthorizationPolicy", "authorizationpolicies", securityVersions)
	// RequestAuthentication is read only to say that it is not enforced, so a cluster may forbid that.
	RequestAuthentication = newKind[*security.RequestAuthentication](securityGroup, "RequestAuthentication", "requestauthentications", securityVersions)

	// Kinds lists them all.
	Kinds = []*Kind{ServiceEntry, WorkloadEntry, DestinationRule, VirtualService, Sidecar, PeerAuthentication, AuthorizationPolicy, RequestAuthentication}
)

func newKind[S proto.Message](group, name, plural string, versions []string) *Kind {
	var none S
	return &Kind{
		Group: group, Name: name, Plural: plural, Versions: versions,
		newSpec: func() proto.Message { return none.ProtoReflect().New().Interface() },
	}
}

// FindKind returns nil for a kind that pilotd does not act on.
func FindKind(name string) *Kind {
	for _, kind := range Kinds {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}

// istioKinds names all of Istio's kinds, whether or not pilotd acts on them.
var istioKinds = []string{
	"AuthorizationPolicy", "DestinationRule", "EnvoyFilter", "Gateway", "IstioOperator", "PeerAuthentication",
	"ProxyConfig", "RequestAuthentication", "ServiceEntry", "Sidecar", "Telemetry", "TrafficExtension",
	"VirtualService", "WasmPlugin", "WorkloadEntry", "WorkloadGroup",
}
