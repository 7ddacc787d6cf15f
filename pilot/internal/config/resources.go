package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// These kinds are Go structs, where Istio's are protobuf messages. They refer to each other, so they are translated together, later.

var gatewayKinds = []*Kind{
	gatewayKind[gatewayv1.GatewayClass](gatewayapi.ClassKind, "gatewayclasses", "v1beta1"),
	gatewayKind[gatewayv1.Gateway](gatewayapi.GatewayKind, "gateways", "v1beta1"),
	gatewayKind[gatewayv1.ListenerSet](gatewayapi.ListenerSetKind, "listenersets"),
	gatewayKind[gatewayv1.HTTPRoute](gatewayapi.HTTPRouteKind, "httproutes", "v1beta1"),
	gatewayKind[gatewayv1.GRPCRoute](gatewayapi.GRPCRouteKind, "grpcroutes", "v1alpha2"),
	gatewayKind[gatewayv1.TLSRoute](gatewayapi.TLSRouteKind, "tlsroutes", "v1alpha3", "v1alpha2"),
	gatewayKind[gatewayv1.TCPRoute](gatewayapi.TCPRouteKind, "tcproutes", "v1alpha2"),
	gatewayKind[gatewayv1.ReferenceGrant](gatewayapi.GrantKind, "referencegrants", "v1beta1"),
	gatewayKind[gatewayv1.BackendTLSPolicy](gatewayapi.BackendTLSKind, "backendtlspolicies", "v1alpha3"),
}

// referentKinds are read from files, for the Gateways that name them.
var referentKinds = map[string]func() metav1.Object{
	"Secret": newResource[corev1.Secret], "ConfigMap": newResource[corev1.ConfigMap], "Namespace": newResource[corev1.Namespace],
}

type resource[A any] interface {
	*A
	metav1.Object
}

func newResource[A any, P resource[A]]() metav1.Object { return P(new(A)) }

func gatewayKind[A any, P resource[A]](name, plural string, olderVersions ...string) *Kind {
	return &Kind{Group: gatewayv1.GroupName, Name: name, Plural: plural, Versions: append([]string{"v1"}, olderVersions...), Optional: true, newResource: newResource[A, P]}
}

// GatewayKind returns one of the Gateway API's by its Name, or nil.
func GatewayKind(name string) *Kind {
	if i := slices.IndexFunc(gatewayKinds, func(kind *Kind) bool { return kind.Name == name }); i >= 0 {
		return gatewayKinds[i]
	}
	return nil
}

// IsReferent reports whether the object is no config itself, and only there to be referred to. It may hold a key.
func (o *Object) IsReferent() bool { return referentKinds[o.Ref.Kind] != nil }

// decodeResource passes over unknown fields, which are those of a later CRD.
func (k *Kind) decodeResource(data []byte, ref model.ObjectRef) Result {
	d := newDecoder(&Object{Ref: ref, resource: k.newResource()})
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, d.object.resource); err != nil {
		d.CannotServe("", "%.200s", err)
	}
	resource := d.object.resource
	result := d.resourceResult()
	d.object.edition = editionOf(resource)
	if result.Object == nil { // Otherwise that tells.
		result.stored = d.object.storedResource()
	}
	return result
}

// storedResource is for one of the Gateway API's kinds.
func (o *Object) storedResource() *Stored {
	_, version, uid := o.packedParts()
	if !o.IsPacked() {
		version, uid = versionOf(o.resource), string(o.resource.GetUID())
	}
	return &Stored{Kind: GatewayKind(o.Ref.Kind), Version: version, UID: uid}
}

func versionOf(resource metav1.Object) string {
	return resource.(runtime.Object).GetObjectKind().GroupVersionKind().Version
}

var editionSeed = maphash.MakeSeed()

func editionOf(resource metav1.Object) uint64 {
	return maphash.String(editionSeed, fmt.Sprintf("%q %d %q %q", resource.GetUID(), resource.GetGeneration(), resource.GetLabels(), resource.GetAnnotations()))
}

// DiffersOnlyInStatus reports whether two versions of a Resource, either of which may be nil, are from a cluster and would be translated alike.
func (o *Object) DiffersOnlyInStatus(other *Object) bool {
	return o != nil && other != nil && o.edition != 0 && o.edition == other.edition && o.Ref == other.Ref
}

func (d *decoder) resourceResult() Result {
	resource := d.object.resource
	resource.SetManagedFields(nil)
	delete(resource.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	d.object.Created = resource.GetCreationTimestamp().Time
	d.silence(resource.GetAnnotations()[model.SilenceAnnotation])
	result := d.result()
	if policy, guards := resource.(*gatewayv1.BackendTLSPolicy); guards && result.Object == nil {
		// With nothing to verify them by, its backends are not called.
		closed := *d.object
		closed.resource = &gatewayv1.BackendTLSPolicy{TypeMeta: policy.TypeMeta, ObjectMeta: policy.ObjectMeta, Spec: gatewayv1.BackendTLSPolicySpec{TargetRefs: policy.Spec.TargetRefs}}
		result.Fallback = &closed
	}
	if revision, labelled := resource.GetLabels()[revisionLabel]; labelled && !d.object.IsReferent() {
		result.revision = &revision
	}
	d.object.packRoute()
	return result
}

// placed returns a decoder for an object in a file, or nil if it has no valid name.
func placed(ref model.ObjectRef, root *node, resource metav1.Object) *decoder {
	ref.Name = root.get("metadata").get("name").text
	if ref.Kind != gatewayapi.ClassKind && ref.Kind != "Namespace" {
		ref.Namespace = namespaceOf(root)
	}
	if !istio.IsObjectName(ref.Name) || ref.Namespace != "" && !istio.IsNamespace(ref.Namespace) {
		return nil
	}
	return newDecoder(&Object{Ref: ref, resource: resource, lines: map[string]int{}})
}

// fill returns what kubectl would refuse the object for.
func (d *decoder) fill(root *node) []error {
	data, err := json.Marshal(d.plain("", root))
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(data, d.object.resource)
	}
	d.object.resource.SetNamespace(d.object.Ref.Namespace)
	if err != nil {
		return []error{err}
	}
	return unknown
}

// addGatewayObject refuses an unknown field, since without it a match or a listener may take more than was meant.
func (f *File) addGatewayObject(ref model.ObjectRef, root *node) {
	written := root.get("kind").text
	kind := GatewayKind(gatewayapi.KindName(written))
	if kind == nil {
		f.notes = append(f.notes, ignoredObject(ref, written))
		return
	}
	ref.Kind = kind.Name
	d := placed(ref, root, kind.newResource())
	if d == nil {
		f.skip(root, ref, "metadata: expected a valid name and namespace")
		return
	}
	d.apiVersion(kind, root.get("apiVersion"))
	for _, err := range d.fill(root) {
		if field, unknown := errors.AsType[strictjson.FieldError](err); unknown {
			d.Refuse(field.FieldPath(), "unknown field")
		} else {
			d.Refuse("", "%.200s", strings.TrimPrefix(err.Error(), "json: "))
		}
	}
	d.refuseRepeats("", root)
	f.Results = append(f.Results, d.resourceResult())
}

func (d *decoder) refuseRepeats(path string, n *node) {
	seen := map[string]bool{}
	for _, m := range n.members {
		if seen[m.key] {
			d.Refuse(model.ChildPath(path, m.key), "the key is given twice")
		}
		seen[m.key] = true
		d.refuseRepeats(model.ChildPath(path, m.key), m.value)
	}
	for i, item := range n.items {
		d.refuseRepeats(path+"["+strconv.Itoa(i)+"]", item)
	}
}

// addReferent says nothing of a faulty object, which may be for another program, and whose text may be a key.
// What cannot be read of it counts as missing, to whatever refers to it.
func (f *File) addReferent(ref model.ObjectRef, root *node) {
	ref.Kind = root.get("kind").text
	if d := placed(ref, root, referentKinds[ref.Kind]()); d != nil {
		d.fill(root)
		f.Results = append(f.Results, d.resourceResult())
	}
}
