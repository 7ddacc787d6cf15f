package ads

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// StreamStatus says how far one stream is in sync.
type StreamStatus struct {
	NodeID    string    `json:"proxy"`
	Address   string    `json:"address"`
	Delta     bool      `json:"delta"`
	Connected time.Time `json:"connected"`
	// Types and Rejections are keyed by the short name of a type, such as "cds".
	Types      map[string]TypeStatus `json:"types"`
	Rejections map[string]string     `json:"rejections,omitempty"`
	// Session is nil until the Source has opened one.
	Session Session `json:"-"`
}

// TypeStatus is the state of one type on one stream.
type TypeStatus struct {
	Resources int    `json:"resources"`
	Responses uint64 `json:"responses"`
	Version   string `json:"version"`
	// UnansweredSince is set while the client owes an ACK or NACK.
	UnansweredSince time.Time `json:"unansweredSince,omitzero"`
}

// Status describes every open stream, in order of node id.
func (s *Server) Status() []StreamStatus {
	all := []StreamStatus{}
	for _, stream := range s.openStreams() {
		all = append(all, stream.status())
	}
	slices.SortFunc(all, func(a, b StreamStatus) int {
		return cmp.Or(cmp.Compare(a.NodeID, b.NodeID), a.Connected.Compare(b.Connected))
	})
	return all
}

func (s *Stream) status() StreamStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := StreamStatus{
		NodeID: s.nodeID, Delta: s.delta, Connected: s.opened, Session: s.session,
		Types: map[string]TypeStatus{}, Rejections: map[string]string{},
	}
	if p, ok := peer.FromContext(s.transport.Context()); ok {
		result.Address = p.Addr.String()
	}
	for typ := range xds.NumTypes {
		w := &s.watches[typ]
		if w.requests > 0 {
			result.Types[typ.String()] = TypeStatus{w.count(), w.responses, w.version.String(), w.sentAt}
		}
		if w.rejection != "" {
			result.Rejections[typ.String()] = w.rejection
		}
	}
	return result
}
