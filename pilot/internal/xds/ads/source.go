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

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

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
	Update(typ xds.Type, added, dropped []string) error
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
