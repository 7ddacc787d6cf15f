package config

import (
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
)

// Kind describes a type of resource that pilotd acts on.
type Kind struct {
	Group, Name, Plural string
	// Versions is in order of preference. All of them have the same schema.
	Versions []string

	newSpec  func() proto.Message
	validate func(*report, proto.Message)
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
	ServiceEntry  = newKind(networkingGroup, "ServiceEntry", "serviceentries", networkingVersions, validateServiceEntry)
	WorkloadEntry = newKind(networkingGroup, "WorkloadEntry", "workloadentries", networkingVersions,
		func(r *report, spec *networking.WorkloadEntry) { validateWorkload(r, "spec", spec) })
	DestinationRule     = newKind(networkingGroup, "DestinationRule", "destinationrules", networkingVersions, validateDestinationRule)
	VirtualService      = newKind(networkingGroup, "VirtualService", "virtualservices", networkingVersions, validateVirtualService)
	Sidecar             = newKind(networkingGroup, "Sidecar", "sidecars", networkingVersions, validateSidecar)
	PeerAuthentication  = newKind(securityGroup, "PeerAuthentication", "peerauthentications", securityVersions, validatePeerAuthentication)
	AuthorizationPolicy = newKind(securityGroup, "AuthorizationPolicy", "authorizationpolicies", securityVersions, validateAuthorizationPolicy)
	// RequestAuthentication is read only to say that it is not enforced, so a cluster may forbid that.
	RequestAuthentication = newKind(securityGroup, "RequestAuthentication", "requestauthentications", securityVersions, validateRequestAuthentication)

	// Kinds lists them all.
	Kinds = []*Kind{ServiceEntry, WorkloadEntry, DestinationRule, VirtualService, Sidecar, PeerAuthentication, AuthorizationPolicy, RequestAuthentication}
)

func newKind[S proto.Message](group, name, plural string, versions []string, validate func(*report, S)) *Kind {
	var none S
	return &Kind{
		Group: group, Name: name, Plural: plural, Versions: versions,
		newSpec:  func() proto.Message { return none.ProtoReflect().New().Interface() },
		validate: func(r *report, spec proto.Message) { validate(r, spec.(S)) },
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
