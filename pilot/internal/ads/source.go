// Package ads speaks the xDS transport protocol, in its state-of-the-world and
// delta forms, and knows nothing about meshes. A Source says what each
// subscribed name is now; this package decides what to send, and when.
//
// A stream has at most one unacknowledged response per type. Changes that come
// meanwhile overwrite one another, so a slow client costs memory in proportion
// to its subscriptions, and nothing here ever blocks a Source.
//
// The rules are those of Envoy's "xDS REST and gRPC protocol" document.
package ads

import (
	"context"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

// Wildcard is the name under which a client subscribes to all listeners or all clusters.
const Wildcard = "*"

// Source supplies the resources of streams.
type Source interface {
	// Open is called when a stream has shown its node. An error ends the stream with that status.
	Open(ctx context.Context, node *corev3.Node, stream *Stream) (Session, error)
}

// Session is a Source's side of one stream. Its methods are called from one
// goroutine, with no lock held, so they may call the stream.
type Session interface {
	// Update changes the subscriptions of one type. Before it returns it must
	// Put each added resource that exists, and, under a wildcard, each dropped
	// one again. An error ends the stream with that status.
	Update(typ Type, added, dropped []string) error
	// Judged is told the answer to a response of clusters, and reports whether any
	// rejection stands. While none does, it may hear of no ACK.
	Judged(Verdict) (standing bool)
	// Answered is called after each request, since it may have acknowledged something.
	Answered()
	// Close ends all subscriptions.
	Close()
}

// Verdict is a client's answer to one response.
type Verdict struct {
	// Names holds the response's resources, and Replaced those of which the client may have had another version.
	Names, Replaced []string
	// Rejection is the message of a NACK, and empty for an ACK.
	Rejection string
}

// CutShort reports whether the client has cut its message, which then names only some of what it rejects.
func (v Verdict) CutShort() bool {
	return strings.HasSuffix(v.Rejection, "...") || strings.HasSuffix(v.Rejection, "(truncated)")
}

// Type is a kind of resource. Responses that are due together go out in the order of these values.
type Type uint8

// The types, in the order in which Envoy needs them.
const (
	Cluster Type = iota
	Endpoint
	Listener
	Route
	// NumTypes is the number of types.
	NumTypes
)

var typeURLs = [NumTypes]string{
	Cluster:  "type.googleapis.com/envoy.config.cluster.v3.Cluster",
	Endpoint: "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
	Listener: "type.googleapis.com/envoy.config.listener.v3.Listener",
	Route:    "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
}

// URL returns the type's name on the wire.
func (t Type) URL() string { return typeURLs[t] }

func (t Type) String() string { return [NumTypes]string{"cds", "eds", "lds", "rds"}[t] }

// HasWildcard reports whether a client may subscribe to all resources of the
// type. For the same types, a state-of-the-world response holds everything
// subscribed, and what it leaves out is deleted.
func (t Type) HasWildcard() bool { return t == Cluster || t == Listener }

func typeOf(url []byte) (Type, bool) {
	for typ := range NumTypes {
		if typeURLs[typ] == string(url) {
			return typ, true
		}
	}
	return 0, false
}
