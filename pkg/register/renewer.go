package register

import (
	"context"
	"errors"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// renewer renews the leases of all a client's registrations on one stream.
//
// etcd's client signs in again for every stream, so KeepAliveOnce costs etcd a
// password check each time. KeepAlive shares a stream, but stays with a member that hangs.
type renewer struct {
	client *clientv3.Client
	// users is guarded by renewers.
	users int

	mu     sync.Mutex
	stream *renewalStream
}

var renewers = struct {
	sync.Mutex
	byClient map[*clientv3.Client]*renewer
}{byClient: map[*clientv3.Client]*renewer{}}

// useRenewer returns the client's renewer, which the caller must leave.
func useRenewer(client *clientv3.Client) *renewer {
	renewers.Lock()
	defer renewers.Unlock()
	r := renewers.byClient[client]
	if r == nil {
		r = &renewer{client: client}
		renewers.byClient[client] = r
	}
	r.users++
	return r
}

func (r *renewer) leave() {
	renewers.Lock()
	defer renewers.Unlock()
	if r.users--; r.users > 0 {
		return
	}
	delete(renewers.byClient, r.client)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream != nil {
		r.stream.end(errClosed)
	}
}

// renew gives rpctypes.ErrLeaseNotFound for a lease that has ended.
func (r *renewer) renew(ctx context.Context, lease clientv3.LeaseID) error {
	conn := r.client.ActiveConnection()
	if conn == nil { // The client is in etcd's own process.
		_, err := r.client.KeepAliveOnce(ctx, lease)
		return err
	}
	stream := r.current(conn)
	err := stream.renew(ctx, lease)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil && stream.idle() {
		stream.end(err) // The next one goes to another member.
	} else if err != nil && ctx.Err() == nil && stream.ctx.Err() != nil {
		// A stream breaks when its member restarts or its token expires, and a new one may work at once.
		err = r.current(conn).renew(ctx, lease)
	}
	return err
}

func (r *renewer) current(conn *grpc.ClientConn) *renewalStream {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream == nil || r.stream.ctx.Err() != nil {
		r.stream = &renewalStream{requests: make(chan clientv3.LeaseID), waiting: map[clientv3.LeaseID]chan<- int64{}, heard: time.Now()}
		r.stream.ctx, r.stream.end = context.WithCancelCause(clientv3.WithRequireLeader(r.client.Ctx()))
		go func(s *renewalStream) { s.end(rpctypes.Error(s.run(conn))) }(r.stream)
	}
	return r.stream
}

// renewalStream is one LeaseKeepAlive call. It lasts until ctx ends, whose cause says why.
type renewalStream struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	requests chan clientv3.LeaseID

	mu sync.Mutex
	// waiting holds where each lease's remaining time is to go.
	waiting map[clientv3.LeaseID]chan<- int64
	// heard is when the stream began or last had an answer.
	heard time.Time
}

// idle tells a stream that hangs from one that is working through a queue.
func (s *renewalStream) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.heard) >= shortestStep/2
}

func (s *renewalStream) renew(ctx context.Context, lease clientv3.LeaseID) error {
	answer := make(chan int64, 1)
	s.mu.Lock()
	s.waiting[lease] = answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, lease)
	}()
	for requests := s.requests; ; requests = nil {
		select {
		case requests <- lease:
		case ttl := <-answer:
			if ttl <= 0 {
				return rpctypes.ErrLeaseNotFound
			}
			return nil
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *renewalStream) run(conn *grpc.ClientConn) error {
	call, err := pb.NewLeaseClient(conn).LeaseKeepAlive(s.ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	go s.send(call)
	for {
		response, err := call.Recv()
		if err != nil {
			return err
		}
		lease := clientv3.LeaseID(response.GetID())
		s.mu.Lock()
		if answer := s.waiting[lease]; answer != nil {
			answer <- response.GetTTL()
			delete(s.waiting, lease)
		}
		s.heard = time.Now()
		s.mu.Unlock()
	}
}

func (s *renewalStream) send(call pb.Lease_LeaseKeepAliveClient) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case lease := <-s.requests:
			// A failure to send shows, with its cause, when receiving.
			_ = call.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)})
		}
	}
}
