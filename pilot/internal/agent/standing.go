package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

const (
	knockTimeout  = 3 * time.Second
	endpointsType = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
)

// standing is whether pilotd accepts the workload. A certificate can be valid and still be refused, for instance
// for its trust domain. The agent asks for itself, since the application starts only once the agent is ready.
type standing struct {
	// addr is a secure port.
	addr     string
	security Security
	workload Workload

	// confirmed means that pilotd said yes, and that nothing has cast doubt on it since.
	confirmed atomic.Bool
	refused   atomic.Pointer[refusal]
}

type refusal struct {
	id    *identity
	cause error
}

func isRefusal(err error) bool {
	code := status.Code(err)
	return code == codes.Unauthenticated || code == codes.PermissionDenied
}

// note takes how some request to pilotd ended. A refusal is only a reason to ask again: it may be one client's own fault.
func (s *standing) note(err error) {
	if isRefusal(err) {
		s.confirmed.Store(false)
	}
}

// err returns pilotd's refusal, if that was its last answer.
func (s *standing) err() error {
	if last := s.refused.Load(); last != nil {
		return fmt.Errorf("pilotd at %s does not accept this workload: %w", s.addr, last.cause)
	}
	return nil
}

func (s *standing) refuses(id *identity) bool {
	last := s.refused.Load()
	return last != nil && last.id == id
}

// confirm asks pilotd unless its yes still holds. While pilotd cannot be reached, the last answer stays.
func (s *standing) confirm(ctx context.Context, id *identity) {
	if s.confirmed.Swap(true) {
		return
	}
	refused, err := s.knock(ctx, id)
	switch {
	case err == nil:
		s.refused.Store(nil)
		return
	case refused:
		s.refused.Store(&refusal{id: id, cause: err})
	}
	s.confirmed.Store(false)
}

// knock opens an xDS stream as the workload, asks for nothing, and closes it.
func (s *standing) knock(ctx context.Context, id *identity) (refused bool, err error) {
	node, err := s.node()
	if err != nil {
		return false, err
	}
	// A server of another CA will refuse the certificate too. gRPC reports a failed handshake only as text.
	var stranger atomic.Bool
	creds := s.security.credentials(func() (*identity, error) { return id, nil })
	creds.failed = func(err error) {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		stranger.Store(untrusted)
	}
	conn, err := creds.dial(s.addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, clusterHeader, s.workload.ClusterID), knockTimeout)
	defer cancel()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return stranger.Load(), err
	}
	// Recv reports a failure of either.
	_ = stream.Send(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: endpointsType})
	_ = stream.CloseSend()
	// A CA that serves no xDS has nothing to say against the workload.
	if _, err = stream.Recv(); errors.Is(err, io.EOF) || status.Code(err) == codes.Unimplemented {
		return false, nil
	}
	return isRefusal(err), err
}

// node returns the node that the application will send.
func (s *standing) node() (*corev3.Node, error) {
	config, err := s.workload.bootstrap()
	if err != nil {
		return nil, err
	}
	var file struct {
		Node json.RawMessage `json:"node"`
	}
	if err := json.Unmarshal(config, &file); err != nil {
		return nil, err
	}
	node := &corev3.Node{}
	return node, protojson.Unmarshal(file.Node, node)
}
