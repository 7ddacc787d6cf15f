package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	// A member is checked every checkInterval, and given up if it takes checkTimeout to answer.
	checkInterval = time.Second
	checkTimeout  = 3 * time.Second
	// silenceLimit is how long a watch may say nothing, though each check asks it to.
	silenceLimit = 10 * time.Second
	// backlog is how many responses may be applied together, when they come faster than shards are built.
	backlog = 256
)

// session is one listing and the watch that follows it, on one member.
//
// It uses etcd's gRPC API directly, because clientv3 resumes a broken watch at
// the revision that it had reached. After a restore, that number belongs to
// another history, and nothing in the protocol says so.
type session struct {
	catalog *catalog
	kv      pb.KVClient
	watch   pb.Watch_WatchClient
	// watched maps the stream's watch ids to their sources.
	watched map[int64]source
	// listed is the revision of the listing.
	listed int64
}

// follow keeps the catalog up to date until anything goes wrong, and returns what
// did. It calls current after the listing, and whenever the watch confirms it.
func follow(ctx context.Context, conn *grpc.ClientConn, catalog *catalog, current func()) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, end := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	defer end(nil)

	s := &session{catalog: catalog, kv: pb.NewKVClient(conn), watched: map[int64]source{}}
	start, err := s.revision(ctx)
	if err != nil {
		return err
	}
	// The watch opens before the listing: as long as it lives, both are of one history.
	tooSlow := time.AfterFunc(silenceLimit, func() { end(errors.New("no watch could be opened in time")) })
	err = s.openWatch(ctx, conn, start)
	tooSlow.Stop()
	if err == nil {
		responses := make(chan batch, backlog)
		background.Go(func() { end(s.receive(ctx, responses)) })
		background.Go(func() { end(s.check(ctx, start)) })
		if err = s.list(ctx, start); err == nil {
			background.Go(func() { catalog.leases.learn(ctx, pb.NewLeaseClient(conn)) })
			err = s.applyAll(ctx, responses, current)
		}
	}
	end(err)
	return context.Cause(ctx)
}

// revision makes a linearizable read, which only a member that keeps up with a quorum can answer.
func (s *session) revision(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	response, err := s.kv.Range(ctx, &pb.RangeRequest{Key: []byte(registrations), CountOnly: true})
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", registrations, plain(err))
	}
	return response.GetHeader().GetRevision(), nil
}

// openWatch watches from a revision that exists: etcd reports no progress to a watch of a future one.
func (s *session) openWatch(ctx context.Context, conn *grpc.ClientConn, start int64) (err error) {
	if s.watch, err = pb.NewWatchClient(conn).Watch(ctx, anySize); err != nil {
		return fmt.Errorf("watching: %w", plain(err))
	}
	for _, source := range s.catalog.sources {
		// A failure to send shows, with its cause, when receiving.
		_ = s.watch.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
			Key: []byte(source.prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(source.prefix)), StartRevision: start, Fragment: true,
		}}})
	}
	// etcd answers in order. Events in between are older than the listing to come.
	for len(s.watched) < len(s.catalog.sources) {
		source := s.catalog.sources[len(s.watched)]
		response, err := s.next()
		if err != nil {
			return fmt.Errorf("watching %s: %w", printable(source.prefix), err)
		}
		if response.GetCreated() {
			s.watched[response.GetWatchId()] = source
		}
	}
	return nil
}

func (s *session) next() (*pb.WatchResponse, error) {
	response, err := s.watch.Recv()
	switch {
	case err != nil:
		return nil, plain(err)
	case response.GetCompactRevision() != 0:
		return nil, errors.New("the watch fell behind a compaction")
	case response.GetCanceled():
		return nil, errors.New("etcd cancelled the watch: " + response.GetCancelReason())
	}
	return response, nil
}

// batch is one response of the watch, without its keys' bulk.
type batch struct {
	changes []change
	// revision is how far the watch has come with it.
	revision int64
}

type change struct {
	entry
	record
}

// receive puts a large response's fragments together, so that a transaction is applied whole.
func (s *session) receive(ctx context.Context, responses chan<- batch) error {
	for next := (batch{}); ; {
		response, err := s.next()
		if err != nil {
			return fmt.Errorf("watching: %w", err)
		}
		next.revision = response.GetHeader().GetRevision()
		for _, event := range response.GetEvents() {
			kv := event.GetKv()
			c := change{newEntry(s.watched[response.GetWatchId()], kv.GetKey()), record{revision: kv.GetModRevision()}}
			if event.GetType() != mvccpb.Event_DELETE {
				c.record = newRecord(c.entry, kv, s.catalog.options.Domain)
			}
			next.changes, next.revision = append(next.changes, c), c.revision
		}
		if response.GetFragment() {
			continue
		}
		select {
		case responses <- next:
			next = batch{}
		case <-ctx.Done():
			return nil
		}
	}
}

// check finds out about a member that hangs, is cut off or lags, whose watch would just be quiet.
func (s *session) check(ctx context.Context, last int64) error {
	for sleep.For(ctx, checkInterval) {
		revision, err := s.revision(ctx)
		if err != nil {
			return err
		}
		if revision < last {
			return wentBack(last, revision)
		}
		last = revision
		// A failure to send shows, with its cause, when receiving.
		_ = s.watch.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
	}
	return nil
}

func wentBack(from, to int64) error {
	return fmt.Errorf("the revision went back from %d to %d", from, to)
}

func (s *session) applyAll(ctx context.Context, responses <-chan batch, current func()) error {
	for {
		now := time.Now()
		s.catalog.expire(now)
		s.catalog.publish(now)
		current()
		select {
		case response := <-responses:
			s.apply(response)
			for range len(responses) {
				s.apply(<-responses)
			}
		case <-time.After(silenceLimit):
			return fmt.Errorf("the watch made no progress for %v", silenceLimit)
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *session) apply(response batch) {
	for _, c := range response.changes {
		if c.revision > s.listed { // Or else the listing has it, or something newer.
			s.catalog.put(c.entry, c.record)
		}
	}
	s.catalog.revision = max(s.catalog.revision, response.revision)
}
