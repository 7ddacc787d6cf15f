package ads

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Stream is one client's discovery stream. Two goroutines serve it: gRPC's
// handler sends, and another receives, so that an ACK wakes nobody else.
type Stream struct {
	server    *Server
	transport grpc.ServerStream
	delta     bool
	// onlyTypeURL is the type URL of a standalone service, or "" for ADS.
	onlyTypeURL string
	opened      time.Time
	// wake holds a token when the sender should look at the watch states.
	wake chan struct{}
	// headersSent is the receiver's alone.
	headersSent bool
	aside       atomic.Pointer[discoveryv3.DiscoveryResponse]

	mu      sync.Mutex
	nodeID  string
	session Session
	watches [xds.NumTypes]watchState
	// batching counts the calls of Together under way.
	batching int
	// ended is why the stream ends, once that is decided.
	ended      error
	watchdog   *time.Timer
	onOversize func(typ xds.Type, leftOut []string)
}

// LimitResponseSize says that the client is gRPC's own. Whole-state responses then keep to what it accepts, by leaving
// resources out. The sender calls onOversize with their names, and with none once all fit again or the stream ends.
func (s *Stream) LimitResponseSize(onOversize func(typ xds.Type, leftOut []string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onOversize = onOversize
	for typ := range xds.NumTypes {
		s.watches[typ].forGRPC = true
	}
}

// Session returns nil until the Source has opened one.
func (s *Stream) Session() Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session
}

// KeepDeleted says that the client ignores the deletion of listeners and clusters. Their routes and endpoints must then not be emptied.
func (s *Stream) KeepDeleted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches[xds.Route].keepsDeleted, s.watches[xds.Endpoint].keepsDeleted = !s.delta, !s.delta
}

// Aggregated reports whether the stream is ADS, and not a service for one type.
func (s *Stream) Aggregated() bool { return s.onlyTypeURL == "" }

// Delta reports whether the stream uses the delta form of the protocol.
func (s *Stream) Delta() bool { return s.delta }

// Put says what a resource is now, or with nil that it does not exist. It never blocks.
// Changed is when the source learnt of the cause, or zero if the client itself asked.
func (s *Stream) Put(typ xds.Type, name string, resource *Resource, changed time.Time) {
	s.change(typ, func(w *watchState) { w.put(name, resource, changed) })
}

// change edits a watch state, and wakes the sender if a response is then due.
func (s *Stream) change(typ xds.Type, edit func(*watchState)) {
	s.mu.Lock()
	w := &s.watches[typ]
	edit(w)
	due := w.due() && s.batching == 0
	s.mu.Unlock()
	if due {
		s.wakeSender()
	}
}

// Batch sends nothing while puts runs, so that its changes share a response. It
// reports whether one may be due then.
func (s *Stream) Batch(puts func()) (due bool) {
	s.mu.Lock()
	s.batching++
	s.mu.Unlock()
	puts()
	s.mu.Lock()
	s.batching--
	for typ := range xds.NumTypes {
		due = due || s.watches[typ].due()
	}
	// The sender may have passed over the stream's end meanwhile.
	wake := due || s.ended != nil
	s.mu.Unlock()
	if wake {
		s.wakeSender()
	}
	return due
}

// Names reports whether the client asks for a resource by its name.
func (s *Stream) Names(typ xds.Type, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.watches[typ].entries[name]
	return e != nil && e.named
}

// Responded reports whether the client subscribes to a name, and has accepted or rejected its latest content.
func (s *Stream) Responded(typ xds.Type, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.watches[typ]
	e := w.entries[name]
	if e == nil {
		return w.sharedResponded(name)
	}
	return !e.needsResponse && e.sent == e.current.Version() && (e.sentIn <= w.answered || w.sentAt.IsZero())
}

// Settled reports whether the client has been sent all that is due of a type, and has answered that.
func (s *Stream) Settled(typ xds.Type) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.watches[typ]
	return w.sentAt.IsZero() && !slices.ContainsFunc(w.queue, func(e *entry) bool { return e.sent != e.current.Version() && !w.silentOn(e) })
}

func (s *Stream) wakeSender() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// end makes the handler return cause, unless an earlier cause stands.
func (s *Stream) end(cause error) {
	s.mu.Lock()
	if s.ended == nil {
		s.ended = cause
	}
	s.mu.Unlock()
	s.wakeSender()
}

// sendLoop runs in gRPC's handler until the stream ends.
func (s *Stream) sendLoop() error {
	var oversize [xds.NumTypes]bool
	defer func() {
		for typ := range xds.NumTypes {
			if oversize[typ] {
				s.onOversize(typ, nil)
			}
		}
	}()
	for {
		if aside := s.aside.Swap(nil); aside != nil {
			if err := s.transport.SendMsg(aside); err != nil {
				return err
			}
		}
		r, err := s.next()
		switch {
		case r != nil:
			if oversize[r.typ] || len(r.leftOut) > 0 {
				oversize[r.typ] = len(r.leftOut) > 0
				s.onOversize(r.typ, r.leftOut)
			}
			s.server.metrics.sent(r)
			if err := s.transport.SendMsg(r); err != nil {
				return err
			}
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		default:
			<-s.wake
		}
	}
}

// next returns the response to send now, or else why the stream ends, if it does.
func (s *Stream) next() (*response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A client that only closed its side still gets the answers that are due.
	if s.ended != nil && !errors.Is(s.ended, io.EOF) {
		return nil, s.ended
	}
	if s.batching > 0 {
		return nil, nil
	}
	for typ := range xds.NumTypes {
		if w := &s.watches[typ]; w.due() {
			if r := w.respond(s.resendEndpoints); r != nil {
				return r, nil
			}
		}
	}
	return nil, s.ended
}

func (s *Stream) resendEndpoints(cluster string) {
	endpoints := &s.watches[xds.Endpoint]
	if e := endpoints.entries[cluster]; e != nil {
		endpoints.requireResponse(e)
	} else if endpoints.shares(cluster) {
		insert(&endpoints.shared.resend, cluster)
	}
}
