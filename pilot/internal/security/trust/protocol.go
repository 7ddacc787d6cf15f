// Package trust tells agents when the mesh's roots or signer have changed, and learns which have caught up.
package trust

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

// Each message of the one method is JSON in a BytesValue: a Held from the agent, and a Notice from pilotd.
const serviceName, methodName = "pilotd.v1.Trust", "Follow"

// Notice comes at the start of a stream, and after each change.
type Notice struct {
	ca.Wanted
	// Spread is the time over which agents are to renew, so that they do not all come at once.
	Spread time.Duration
}

// MaxServerRoots is how many fit in a message.
const MaxServerRoots = 150

// Held is what a workload has.
type Held struct {
	// Cluster is empty for pilotd's own.
	Name, Cluster string
	OutsidePod    bool
	// Bundle and Root are as in ca.Wanted.
	Bundle, Root string
	// ServerRoots holds the KeyIDs by which the agent checks pilotd.
	ServerRoots []string
	// InUse means that the application has had time to read that bundle and a certificate under that root.
	InUse bool
	// Issued and Expires are the certificate's.
	Issued, Expires time.Time
}

// NeedsRenewal reports whether a new certificate would bring the workload closer to what is wanted.
func (h Held) NeedsRenewal(wanted ca.Wanted) bool {
	return h.Bundle != wanted.Bundle || h.Root != wanted.Root
}

// Lag says why the workload has not caught up, or is empty.
func (h Held) Lag(wanted ca.Wanted) string {
	switch {
	case h.NeedsRenewal(wanted):
		return "it has not renewed its certificate yet"
	case slices.ContainsFunc(wanted.OwnRoots, func(id string) bool { return !slices.Contains(h.ServerRoots, id) }):
		return "its volume of istio-ca-root-cert, or its --rootCert, lacks a root"
	case !h.InUse:
		return "its application may not have read the new files yet"
	}
	return ""
}

// isOverdue allows for retries, since an agent renews at half-life.
func (h Held) isOverdue() bool { return time.Until(h.Expires) < h.Expires.Sub(h.Issued)/4 }

// Stream is one side of the method, which sends Out and receives In.
type Stream[Out, In Held | Notice] struct {
	transport interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
}

// Open starts an agent's side, once conn is ready.
func Open(ctx context.Context, conn *grpc.ClientConn) (Stream[Held, Notice], error) {
	transport, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+serviceName+"/"+methodName, grpc.WaitForReady(true))
	return Stream[Held, Notice]{transport}, err
}

// Send sends one message.
func (s Stream[Out, In]) Send(message Out) error {
	encoded, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.transport.SendMsg(wrapperspb.Bytes(encoded))
}

// maxMessageBytes bounds what an agent can have pilotd keep.
const maxMessageBytes = 4 << 10

// Receive waits for one message.
func (s Stream[Out, In]) Receive() (message In, err error) {
	var encoded wrapperspb.BytesValue
	if err := s.transport.RecvMsg(&encoded); err != nil {
		return message, err
	}
	if len(encoded.GetValue()) > maxMessageBytes {
		return message, status.Errorf(codes.ResourceExhausted, "a message may have at most %d bytes", maxMessageBytes)
	}
	err = json.Unmarshal(encoded.GetValue(), &message)
	return message, err
}
