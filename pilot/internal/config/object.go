// Package config reads Istio's resources and the Gateway API's from files and from Kubernetes, and
// keeps the valid ones in a Store. Decode and ParseFile are pure.
package config

import (
	"maps"
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// Object is a valid resource. It is immutable, with all that it points to.
type Object struct {
	Ref model.ObjectRef
	// Created is zero for an object in a file that gives no creationTimestamp.
	Created time.Time
	Labels  model.Labels
	// Unhealthy is set if the object's status says that it must get no traffic.
	Unhealthy bool
	// DryRun is set on an AuthorizationPolicy that is not to be enforced.
	DryRun bool
	// Unread marks the fallback for a rule of its kind that may be in text which has never been
	// read. A VirtualService stands for services too. Without a namespace, it may be in any.
	Unread bool
	// Distribution is what a ServiceEntry's annotation asks for.
	Distribution model.Distribution
	// Spec is set for one of Istio's kinds. Any other has a Resource, in one of two forms.
	Spec     proto.Message
	resource metav1.Object
	packed   string
	// edition is a hash that differs whenever more than a Resource's status does. It is zero for an object in a file.
	edition uint64

	// IR is the object in the neutral model. It is nil for a Resource, and for one that a registry reads.
	IR ir.Object

	lines model.FieldLines
}

// translated completes the object. A fallback is one that pilotd has made up.
func (o *Object) translated(fallback bool) *Object {
	source := o.Source()
	source.Fallback = fallback
	if o.Unread {
		o.IR = &ir.Unread{Source: &source, MayHold: unreadKinds[o.Ref.Kind]}
	} else {
		o.IR = istio.Translate(source, o.Spec, o.DryRun)
	}
	return o
}

// Source is where what is translated from the object comes from.
func (o *Object) Source() ir.Source { return ir.Source{Ref: o.Ref, Created: o.Created, Lines: o.lines} }

// Key identifies an object. The folder's objects belong to the local cluster.
type Key struct {
	Cluster, Kind, Namespace, Name string
}

func keyOf(ref model.ObjectRef) Key { return Key{ref.Cluster, ref.Kind, ref.Namespace, ref.Name} }

// Key returns the object's identity.
func (o *Object) Key() Key { return keyOf(o.Ref) }

func (k Key) String() string { return k.Cluster + "/" + k.Kind + "/" + k.Namespace + "/" + k.Name }

// Finding reports on a field such as spec.ports[0].number. In a file it points
// at the field's line or, if the field is absent, at that of its nearest parent.
func (o *Object) Finding(severity model.Severity, field, cause, effect string) model.Finding {
	return model.Finding{Severity: severity, Object: o.lines.Locate(o.Ref, field), Field: field, Cause: cause, Effect: effect}
}

// equal compares places as well as content, so that findings follow an object that moves.
func (o *Object) equal(other *Object) bool {
	if o == other || o == nil || other == nil {
		return o == other
	}
	return o.Ref == other.Ref && o.Created.Equal(other.Created) && o.Labels == other.Labels &&
		o.Unhealthy == other.Unhealthy && o.DryRun == other.DryRun && o.Unread == other.Unread &&
		o.Distribution == other.Distribution && maps.Equal(o.lines, other.lines) && proto.Equal(o.Spec, other.Spec) &&
		o.packed == other.packed && reflect.DeepEqual(o.resource, other.resource)
}

// Result is the outcome of reading one object.
type Result struct {
	Ref model.ObjectRef
	// Object is nil if the object was refused, and Findings then holds an error; or if its kind is ignored.
	Object *Object
	// Fallback is the safe substitute for a refused security rule that never had a valid version.
	Fallback *Object
	Findings []model.Finding
	// Invalid means that Istio refuses the object too. It is not set for one that pilotd alone cannot serve.
	Invalid bool

	// revision is nil if the object is for all revisions.
	revision *string
	// stored is nil for an object of a file, and for a valid Resource.
	stored *Stored
}
