// Package gatewayapi translates the Kubernetes Gateway API into the neutral model, and into the status of each object.
//
// It is pure. Its objects refer to each other, so each function reads the others through a View, by which
// the caller learns when to run it again. Objects from files have had no API server to check them or fill in defaults.
package gatewayapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ControllerName is pilotd's, and ClassName that of the GatewayClass which it creates.
const (
	ControllerName = "pilotd.io/gateway-controller"
	ClassName      = "pilotd"
)

// The kinds, as Findings name them. Istio has a kind Gateway too, and calls this one as GatewayKind does.
const (
	ClassKind       = "GatewayClass"
	GatewayKind     = "KubernetesGateway"
	ListenerSetKind = "ListenerSet"
	HTTPRouteKind   = "HTTPRoute"
	GRPCRouteKind   = "GRPCRoute"
	TLSRouteKind    = "TLSRoute"
	TCPRouteKind    = "TCPRoute"
	GrantKind       = "ReferenceGrant"
	BackendTLSKind  = "BackendTLSPolicy"
)

// KindName returns the name of a kind as a manifest has it.
func KindName(written string) string {
	if written == "Gateway" {
		return GatewayKind
	}
	return written
}

// Object is one of the API's, with where it comes from. Its Resource is nil if there is none.
type Object struct {
	Source   ir.Source
	Resource metav1.Object
}

// View is all that a translation reads.
type View interface {
	Object(model.ObjectID) Object
	// Listed returns the objects whose Listings have an id, the oldest first.
	Listed(model.ObjectID) []Object
	// Referent returns a Secret, a ConfigMap or a Namespace, or says why there is none.
	Referent(model.ObjectID) (metav1.Object, error)
	// Service returns nil if the mesh has no such host.
	Service(host string) *model.DescribedService
}

// Settings are the same for all translations.
type Settings struct {
	Domain string
	// TakenClass, unless empty, is a GatewayClass that is pilotd's whichever controller it names.
	TakenClass string
}

// Translator makes one object's Outcome.
type Translator struct {
	Settings
	View
}

// Outcome is what any object comes to.
type Outcome struct {
	Objects  []ir.Object
	Findings []model.Finding
}

// Listings returns the ids under which View.Listed has an object.
func Listings(object Object) (ids []model.ObjectID) {
	ref := object.Source.Ref
	switch resource := object.Resource.(type) {
	case *v1.ReferenceGrant:
		ids = append(ids, grantsIn(ref.Namespace))
	case *v1.ListenerSet:
		ids = append(ids, setsOf(parentOfSet(resource)))
	case *v1.BackendTLSPolicy:
		for _, target := range resource.Spec.TargetRefs {
			ids = append(ids, policiesOf(ref.Namespace, string(target.Name)))
		}
	}
	return ids
}

func grantsIn(namespace string) model.ObjectID {
	return model.ObjectID{Kind: "grants in", Namespace: namespace}
}

func setsOf(gateway model.ObjectID) model.ObjectID {
	return model.ObjectID{Kind: "sets of " + gateway.Kind, Namespace: gateway.Namespace, Name: gateway.Name}
}

func policiesOf(namespace, service string) model.ObjectID {
	return model.ObjectID{Kind: "policies of", Namespace: namespace, Name: service}
}

// PoliciesOf returns the listing of a host's BackendTLSPolicies.
func PoliciesOf(host, domain string) model.ObjectID {
	service, namespace, _ := strings.Cut(strings.TrimSuffix(host, ".svc."+domain), ".")
	return policiesOf(namespace, service)
}

// OwnsClass reports whether a class is pilotd's. Its own needs no object, as in a folder of files.
func (t Translator) OwnsClass(name string) bool {
	class, exists := t.Object(model.ObjectID{Kind: ClassKind, Name: name}).Resource.(*v1.GatewayClass)
	return name != "" && name == t.TakenClass || exists && class.Spec.ControllerName == ControllerName || !exists && name == ClassName
}

// permits reports whether an object may refer to one of the core group.
func (t Translator) permits(from model.ObjectRef, to model.ObjectID) bool {
	if from.Namespace == to.Namespace {
		return true
	}
	for _, object := range t.Listed(grantsIn(to.Namespace)) {
		spec, fromListed := object.Resource.(*v1.ReferenceGrant).Spec, false
		for _, source := range spec.From {
			fromListed = fromListed || source.Group == v1.GroupName && KindName(string(source.Kind)) == from.Kind && string(source.Namespace) == from.Namespace
		}
		for _, target := range spec.To {
			if fromListed && target.Group == "" && string(target.Kind) == to.Kind && (target.Name == nil || string(*target.Name) == to.Name) {
				return true
			}
		}
	}
	return false
}

func (t Translator) hostOf(namespace, service string) string {
	return model.KubeServiceKey(service, namespace, t.Domain).Host
}

// ShortName returns a name that is valid for a Service and as a label's value: the same one, if it is.
func ShortName(name string) string {
	if len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	const kept = 50
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("g-%.*s-%x", kept, strings.ReplaceAll(strings.ToLower(name), ".", "-"), digest[:5])
}

// or reads an optional name.
func or[T ~string](text *T, fallback string) string {
	return cmp.Or(string(ptr.Deref(text, "")), fallback)
}

func isHostname(name string) bool {
	return len(validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))) == 0
}

func isPort(number v1.PortNumber) bool { return len(validation.IsValidPortNum(int(number))) == 0 }

func describe(id model.ObjectID) string {
	return fmt.Sprintf("%.63s %.63s/%.253s", id.Kind, id.Namespace, id.Name)
}
