// Package ir is the neutral model of routing and policy. A translator fills it from a config API, and a
// generator writes it for a kind of client. It says all that the user wrote, whether or not a client can do it.
//
// Objects are immutable, and are passed by pointer. The parts that end up in a resource, such as an
// HTTPAction or a TrafficPolicy, are comparable values: those that say the same are ==, and share their memory.
package ir

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Object is a RouteSet, a BackendPolicy, a Scope, a PeerAuthentication, a RequestAuthentication,
// an Authorization, a Telemetry, a Gateway, a BackendTLS, a KeySet, a Mesh or an Unread.
type Object interface {
	Origin() *Source
}

// Edits holds the new version of each object that has changed, or nil for one that is gone, by Source.Key.
type Edits map[string]Object

// EditsOf returns the edits that add some objects.
func EditsOf(objects ...Object) Edits {
	edits := make(Edits, len(objects))
	for _, object := range objects {
		edits[object.Origin().Key()] = object
	}
	return edits
}

// Source is the config object that an Object was translated from.
type Source struct {
	Ref model.ObjectRef
	// Part tells apart the objects that were translated from one.
	Part string
	// Created settles conflicts, in favour of the older.
	Created time.Time
	// Fallback means that pilotd made the object up, in place of one that it refused or could not read.
	Fallback bool
	Lines    model.FieldLines
	// WrittenAs maps a field's path in the model to its path in the source, where they differ.
	// A path in the model is spelt as in Istio's API, such as spec.http[0].retries.
	WrittenAs map[string]string
}

// Origin implements Object.
func (s *Source) Origin() *Source { return s }

// Key identifies the object across its versions.
func (s *Source) Key() string {
	return s.Ref.Cluster + "/" + s.Ref.Kind + "/" + s.Ref.Namespace + "/" + s.Ref.Name + s.Part
}

// Name is how another object's Finding speaks of this one.
func (s *Source) Name() string { return s.Ref.Kind + " " + s.Ref.Namespace + "/" + s.Ref.Name }

// Finding reports on a field of the model, under the name and the line that it has in the source.
func (s *Source) Finding(severity model.Severity, field, cause, effect string) model.Finding {
	for path := range model.PathAndParents(field) {
		if written, ok := s.WrittenAs[path]; ok {
			field = written + field[len(path):]
			break
		}
	}
	return model.Finding{Severity: severity, Object: s.Lines.Locate(s.Ref, field), Field: field, Cause: cause, Effect: effect}
}

// Unread stands for config that has never been read. Unknown is not empty, so what it may concern fails closed.
// Without a namespace, it may be in any.
type Unread struct {
	*Source
	MayHold UnreadKind
}

// UnreadKind is what unread config may define.
type UnreadKind string

// The kinds of unread config.
const (
	UnreadTraffic            UnreadKind = "services and routes"
	UnreadClientTLS          UnreadKind = "client TLS"
	UnreadPeerAuthentication UnreadKind = "peer authentication"
	UnreadAuthorization      UnreadKind = "authorization"
	// UnreadRequestAuthentication concerns only sidecars.
	UnreadRequestAuthentication UnreadKind = "request authentication"
)
