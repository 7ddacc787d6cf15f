package config

import (
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Kind describes a type of resource that pilotd reads.
type Kind struct {
	Group, Name, Plural string
	// Versions is in order of preference. All of them have the same schema.
	Versions []string
	// Optional means that a cluster may forbid the kind, which then has no objects.
	Optional bool

	// ignored marks a kind that is read only to say that its objects have no effect.
	ignored bool
	// A kind has one of these.
	newSpec     func() proto.Message
	newResource func() metav1.Object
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
	// RequestAuthentication concerns only sidecars. A cluster may forbid reading it, which closes those and nothing else.
	RequestAuthentication = newKind[*security.RequestAuthentication](securityGroup, "RequestAuthentication", "requestauthentications", securityVersions).optional()
	Gateway               = newKind[*networking.Gateway](networkingGroup, "Gateway", "gateways", networkingVersions).optional()
	Telemetry             = newKind[*telemetry.Telemetry]("telemetry.istio.io", "Telemetry", "telemetries", []string{"v1", "v1alpha1"}).optional()
)

// Kinds lists all that are read from a cluster.
var Kinds = append([]*Kind{
	ServiceEntry, WorkloadEntry, DestinationRule, VirtualService, Sidecar, PeerAuthentication, AuthorizationPolicy, RequestAuthentication, Telemetry, Gateway,
	ignoredKind(networkingGroup, "EnvoyFilter", "envoyfilters", "v1alpha3"),
	ignoredKind("extensions.istio.io", "WasmPlugin", "wasmplugins", "v1alpha1"),
}, gatewayKinds...)

func newKind[S proto.Message](group, name, plural string, versions []string) *Kind {
	var none S
	return &Kind{
		Group: group, Name: name, Plural: plural, Versions: versions,
		newSpec: func() proto.Message { return none.ProtoReflect().New().Interface() },
	}
}

func (k *Kind) optional() *Kind {
	k.Optional = true
	return k
}

func ignoredKind(group, name, plural, version string) *Kind {
	kind := newKind[*emptypb.Empty](group, name, plural, []string{version}).optional()
	kind.ignored = true
	return kind
}

// ignoredObject is the Finding for each object of a kind that pilotd does not act on.
func ignoredObject(ref model.ObjectRef, kind string) model.Finding {
	cause := "pilotd does not act on kind " + strconv.Quote(kind)
	if kind == "WorkloadGroup" {
		cause = "pilotd acts on a WorkloadGroup only in its cluster, and with --autoRegister"
	}
	return model.Finding{Severity: model.Warning, Code: model.CodeUnsupportedKind, Object: ref, Cause: cause, Effect: "the object is ignored"}
}

// FindKind returns one of Istio's kinds, or nil if pilotd does not act on it.
func FindKind(name string) *Kind {
	for _, kind := range Kinds {
		if kind.Name == name && !kind.ignored && kind.newSpec != nil {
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
