package ads

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Limits on what one stream may make the server remember.
const (
	maxNamesPerType   = 100_000
	maxNameBytes      = 1024
	maxRejectionBytes = 2048
	// An Envoy lists its extensions in its node, and Istio adds the pod's annotations, which may have 256 KiB.
	maxNodeBytes = 512 << 10
)

// receive takes requests until one changes the subscriptions, and leaves the next to a new goroutine. To resolve names
// grows a stack to several times what waiting needs, and each stream would keep that. The last receiver closes the session.
func (s *Stream) receive(session Session) {
	var err error
	defer func() {
		// What one client sends must not take down the others.
		if fault := recover(); fault != nil {
			s.server.log.Error("internal error on a stream", "panic", fault, "stack", string(debug.Stack()))
			s.end(status.Error(codes.Internal, "internal error; pilotd's log has the cause"))
		}
	}()
	handedOver := false
	defer func() {
		if !handedOver && session != nil {
			session.Close()
		}
		if err != nil {
			s.endReceiving(err)
		}
	}()
	in := &inbox{fields: &sotwFields}
	if s.delta {
		in.fields = &deltaFields
	}
	for updated := false; !updated; {
		if err = s.transport.RecvMsg(in); err != nil {
			return
		}
		r := in.request
		in.request = nil
		if session == nil && r.node != nil {
			if session, err = s.open(s.transport.Context(), r.node); err != nil {
				return
			}
		}
		if updated, err = s.handle(session, r); err != nil {
			return
		}
		if session != nil {
			session.Answered()
		}
	}
	handedOver = true
	go s.receive(session)
}

func (s *Stream) endReceiving(err error) {
	s.end(err)
	if code := status.Code(err); code == codes.ResourceExhausted || code == codes.InvalidArgument || code == codes.PermissionDenied {
		s.server.warn("refused a stream", slog.String("node", s.nodeID), slog.String("cause", truncate(status.Convert(err).Message(), maxNameBytes)))
	}
}

func (s *Stream) open(ctx context.Context, encoded []byte) (Session, error) {
	if len(encoded) > maxNodeBytes {
		return nil, status.Errorf(codes.ResourceExhausted, "a node may have at most %d KiB, with its metadata", maxNodeBytes>>10)
	}
	node := &corev3.Node{}
	if err := proto.Unmarshal(encoded, node); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "cannot read the node: %v", err)
	}
	s.mu.Lock()
	s.nodeID = truncate(node.GetId(), maxNameBytes)
	s.mu.Unlock()
	session, err := s.server.source.Open(ctx, node, s)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.session = session
	s.mu.Unlock()
	if s.server.Attach == nil {
		return session, nil
	}
	attachment, err := s.server.Attach(ctx, node, s)
	if attachment != nil {
		session = attachedSession{session, attachment}
	}
	return session, err
}

func (s *Stream) handle(session Session, r *request) (updated bool, err error) {
	if s.onlyTypeURL != "" && len(r.typeURL) == 0 {
		r.typeURL = []byte(s.onlyTypeURL)
	}
	typ, known := xds.TypeOf(r.typeURL)
	switch {
	case len(r.typeURL) == 0:
		return false, status.Error(codes.InvalidArgument, "an ADS request must set type_url")
	case s.onlyTypeURL != "" && string(r.typeURL) != s.onlyTypeURL:
		return false, status.Errorf(codes.InvalidArgument, "this service serves only %s", s.onlyTypeURL)
	case !known:
		// Istio's agent sends its own types, one of them before the node.
		return false, s.handleOtherType(session, r)
	case session == nil:
		return false, status.Error(codes.InvalidArgument, "the first request on a stream must carry the node")
	}

	// Only this goroutine writes the rejection, so it reads it without the lock.
	before := s.watches[typ].rejection
	if typ == xds.Cluster {
		s.judge(session, r)
	}
	c, err := s.record(typ, r)
	r.release()
	if now := s.watches[typ].rejection; now != before && now != "" {
		s.server.warn("client rejected a response", slog.String("node", s.nodeID), slog.String("type", typ.String()), slog.String("message", now))
	}
	if err != nil || c.empty() {
		return false, err
	}
	if err := session.Update(typ, c.added, c.dropped); err != nil {
		return false, err
	}
	s.sendHeaders()
	s.mu.Lock()
	s.watches[typ].updating = false
	s.watches[typ].confirmGuesses()
	s.mu.Unlock()
	s.wakeSender()
	return true, nil
}

// judge comes before the answer is recorded, so that nothing which waits for the answer mistakes a NACK for an ACK.
func (s *Stream) judge(session Session, r *request) {
	w := &s.watches[xds.Cluster]
	s.mu.Lock()
	verdict, judges := w.judgedBy(r)
	s.mu.Unlock()
	if judges {
		w.disputed = session.Judged(verdict) // Only this goroutine reads it.
	}
}

// sendHeaders spares the sender its deepest call, which would double its stack for good. The receiver's has grown already.
func (s *Stream) sendHeaders() {
	if !s.headersSent {
		s.headersSent = true
		_ = s.transport.SendHeader(nil) // A failure shows when receiving.
	}
}

// record enters a request in its watch state. If it changes the subscriptions, the watch state is left updating.
func (s *Stream) record(typ xds.Type, r *request) (change, error) {
	s.mu.Lock()
	w := &s.watches[typ]
	if len(r.nonce) > 0 && string(r.nonce) != w.nonce {
		s.server.metrics.expired[typ].Inc()
	}
	changed := w.acknowledge(r)
	c := w.subscribe(r)
	if typ == xds.Endpoint && len(r.initialVersions) > 0 {
		s.resendWarming()
	}
	if f := s.watches[xds.Cluster].shared; f != nil && typ == xds.Endpoint {
		f.resumedFrom = Set{}
	}
	w.updating = !c.empty()
	due, count := w.due(), max(w.namedCount, len(r.initialVersions))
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
	for name, cluster := range s.watches[xds.Cluster].entries {
		if cluster.warming {
			s.resendEndpoints(name)
		}
	}
	if f := s.watches[xds.Cluster].shared; f != nil {
		for change := range f.sent.Since(f.resumedFrom) {
			s.resendEndpoints(change.Name)
		}
	}
}

func truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
