package ads

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Limits on what one stream may make the server remember.
const (
	maxNamesPerType   = 100_000
	maxNameBytes      = 1024
	maxRejectionBytes = 2048
)

// Stream is one client's discovery stream. Two goroutines serve it: gRPC's
// handler sends, and another receives, so that an ACK wakes nobody else.
type Stream struct {
	server    *Server
	transport grpc.ServerStream
	delta     bool
	// only is the type URL of a standalone service, or "" for ADS.
	only   string
	opened time.Time
	// wake holds a token when the sender should look at the ledgers.
	wake chan struct{}
	// headersSent is the receiver's alone.
	headersSent bool

	mu      sync.Mutex
	nodeID  string
	ledgers [NumTypes]ledger
	// gathering counts the calls of Together under way.
	gathering int
	// ended is why the stream ends, once that is decided.
	ended    error
	watchdog *time.Timer
}

// Aggregated reports whether the stream is ADS, and not a service for one type.
func (s *Stream) Aggregated() bool { return s.only == "" }

// Delta reports whether the stream uses the delta form of the protocol.
func (s *Stream) Delta() bool { return s.delta }

// Put says what a resource is now, or with nil that it does not exist. It never blocks.
// Changed is when the source learnt of the cause, or zero if the client itself asked.
func (s *Stream) Put(typ Type, name string, resource *Resource, changed time.Time) {
	s.mu.Lock()
	l := &s.ledgers[typ]
	l.put(name, resource, changed)
	due := l.due() && s.gathering == 0
	s.mu.Unlock()
	if due {
		s.wakeSender()
	}
}

// Together sends nothing while puts runs, so that its changes share a response. It
// reports whether one may be due then.
func (s *Stream) Together(puts func()) (due bool) {
	s.mu.Lock()
	s.gathering++
	s.mu.Unlock()
	puts()
	s.mu.Lock()
	s.gathering--
	for typ := range NumTypes {
		due = due || s.ledgers[typ].due()
	}
	// The sender may have passed over the stream's end meanwhile.
	wake := due || s.ended != nil
	s.mu.Unlock()
	if wake {
		s.wakeSender()
	}
	return due
}

// Acknowledged reports whether the client subscribes to a name, and has answered the response with its latest content.
func (s *Stream) Acknowledged(typ Type, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &s.ledgers[typ]
	e := l.entries[name]
	return e != nil && !e.owed && e.sent == e.current.versionOrZero() && (e.sentIn <= l.answered || l.sentAt.IsZero())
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
	for {
		r, err := s.next()
		switch {
		case r != nil:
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
	if s.gathering > 0 {
		return nil, nil
	}
	for typ := range NumTypes {
		if l := &s.ledgers[typ]; l.due() {
			if r := l.respond(s.resendEndpoints); r != nil {
				return r, nil
			}
		}
	}
	return nil, s.ended
}

func (s *Stream) resendEndpoints(cluster string) {
	endpoints := &s.ledgers[Endpoint]
	if e := endpoints.entries[cluster]; e != nil {
		endpoints.owe(e)
	}
}

// receiveLoop owns the session, and runs until the client or the handler ends the stream.
func (s *Stream) receiveLoop(ctx context.Context) error {
	var session Session
	in := &inbox{fields: &sotwFields}
	if s.delta {
		in.fields = &deltaFields
	}
	for {
		err := s.transport.RecvMsg(in)
		if err != nil {
			return err
		}
		r := in.request
		if in.request = nil; session == nil && r.node != nil {
			if session, err = s.open(ctx, r.node); err != nil {
				return err
			}
			defer session.Close() // Reached once: session is set from here on.
		}
		if err := s.handle(session, r); err != nil {
			return err
		}
		if session != nil {
			session.Answered()
		}
	}
}

func (s *Stream) open(ctx context.Context, encoded []byte) (Session, error) {
	node := &corev3.Node{}
	if err := proto.Unmarshal(encoded, node); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "cannot read the node: %v", err)
	}
	s.mu.Lock()
	s.nodeID = truncate(node.GetId(), maxNameBytes)
	s.mu.Unlock()
	return s.server.source.Open(ctx, node, s)
}

func (s *Stream) handle(session Session, r *request) error {
	if s.only != "" && len(r.typeURL) == 0 {
		r.typeURL = []byte(s.only)
	}
	typ, known := typeOf(r.typeURL)
	switch {
	case len(r.typeURL) == 0:
		return status.Error(codes.InvalidArgument, "an ADS request must set type_url")
	case s.only != "" && string(r.typeURL) != s.only:
		return status.Errorf(codes.InvalidArgument, "this service serves only %s", s.only)
	case !known:
		// Istio's agent sends its own types, one of them before the node.
		s.server.ignoreType(s.nodeID, truncate(string(r.typeURL), maxNameBytes))
		return nil
	case session == nil:
		return status.Error(codes.InvalidArgument, "the first request on a stream must carry the node")
	}

	// Only this goroutine writes the rejection, so it reads it without the lock.
	complaint := s.ledgers[typ].rejection
	c, err := s.record(typ, r)
	r.release()
	if now := s.ledgers[typ].rejection; now != complaint {
		if now != "" {
			s.server.log.Warn("client rejected a response", "node", s.nodeID, "type", typ, "message", now)
		}
		session.Rejected(typ, now)
	}
	if err != nil || c.empty() {
		return err
	}
	if err := session.Update(typ, c.added, c.dropped); err != nil {
		return err
	}
	s.sendHeaders()
	s.mu.Lock()
	s.ledgers[typ].updating = false
	s.mu.Unlock()
	s.wakeSender()
	return nil
}

// sendHeaders does on the receiver's stack, which has grown already, what would double the sender's for good.
func (s *Stream) sendHeaders() {
	if !s.headersSent {
		s.headersSent = true
		_ = s.transport.SendHeader(nil) // A failure shows when receiving.
	}
}

// record enters a request in its ledger. If it changes the subscriptions, the ledger is left updating.
func (s *Stream) record(typ Type, r *request) (change, error) {
	if r.rejection != nil {
		r.rejection.Message = truncate(r.rejection.GetMessage(), maxRejectionBytes)
	}
	s.mu.Lock()
	l := &s.ledgers[typ]
	if len(r.nonce) > 0 && string(r.nonce) != l.nonce {
		s.server.metrics.expired[typ].Inc()
	}
	changed := l.acknowledge(r)
	c := l.subscribe(r)
	if typ == Endpoint && len(r.initialVersions) > 0 {
		s.resendWarming()
	}
	l.updating = !c.empty()
	due, count := l.due(), max(l.namedCount, len(r.initialVersions))
	s.mu.Unlock()

	if r.rejection != nil {
		s.server.metrics.rejects[typ].Inc()
	} else if !changed.IsZero() {
		s.server.metrics.acknowledged(typ, changed)
	}
	if due {
		s.wakeSender()
	}
	if count > maxNamesPerType {
		return c, status.Errorf(codes.ResourceExhausted, "a stream may subscribe to at most %d names of a type", maxNamesPerType)
	}
	for _, name := range c.added {
		if len(name) > maxNameBytes {
			return c, status.Errorf(codes.InvalidArgument, "a resource name may be at most %d bytes long", maxNameBytes)
		}
	}
	return c, nil
}

// resendWarming overrules a client's initial versions for clusters that it has been sent since.
func (s *Stream) resendWarming() {
	for name, cluster := range s.ledgers[Cluster].entries {
		if cluster.warming {
			s.resendEndpoints(name)
		}
	}
}

// acknowledge takes in a request's answer to a response. Only error_detail marks a NACK.
// It returns the time of the oldest change that the answer covers, or zero.
func (l *ledger) acknowledge(r *request) (changed time.Time) {
	answersLast := string(r.nonce) == l.nonce && !l.sentAt.IsZero()
	if answersLast {
		changed, l.oldestSent = l.oldestSent, time.Time{}
		l.sentAt, l.mayOvertake, l.answered = time.Time{}, false, l.responses
	}
	if r.rejection != nil {
		l.rejection = r.rejection.GetMessage()
		if l.rejection == "" {
			l.rejection = "no reason given"
		}
	} else if answersLast {
		l.rejection = ""
	}
	return changed
}

func truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
