package ads

import (
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
)

// Attachment takes a stream's requests for types that are not config, which Istio's tools send. It is called as a Session is.
type Attachment interface {
	// Request reports whether it knows the type. An error ends the stream with that status.
	Request(typeURL string, detail *statuspb.Status) (known bool, err error)
	Close()
}

type attachedSession struct {
	Session
	attachment Attachment
}

func (s attachedSession) Close() {
	s.attachment.Close()
	s.Session.Close()
}

// SendAside sends an Attachment's response, in place of one that has not gone out yet. It never blocks.
func (s *Stream) SendAside(response *discoveryv3.DiscoveryResponse) {
	if !s.delta {
		s.aside.Store(response)
		s.wakeSender()
	}
}

func (s *Stream) handleOtherType(session Session, r *request) (err error) {
	known := false
	if attached, has := session.(attachedSession); has {
		known, err = attached.attachment.Request(string(r.typeURL), r.rejection)
	}
	if !known {
		s.server.ignoreType(s.nodeID, truncate(string(r.typeURL), maxNameBytes))
	}
	return err
}
