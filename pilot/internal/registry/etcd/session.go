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
)

const (
	pageSize = 1000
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
		responses := make(chan *pb.WatchResponse, backlog)
		background.Go(func() { end(s.receive(ctx, responses)) })
		background.Go(func() { end(s.check(ctx, start)) })
		if err = s.list(ctx, start); err == nil {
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
			Key: []byte(source.prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(source.prefix)), StartRevision: start,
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

func (s *session) receive(ctx context.Context, responses chan<- *pb.WatchResponse) error {
	for {
		response, err := s.next()
		if err != nil {
			return fmt.Errorf("watching: %w", err)
		}
		select {
		case responses <- response:
		case <-ctx.Done():
			return nil
		}
	}
}

// check finds out about a member that hangs, is cut off or lags, whose watch would just be quiet.
func (s *session) check(ctx context.Context, last int64) error {
	for sleep(ctx, checkInterval) {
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

// list reads every source at one revision, and changes the catalog only once it has them all.
func (s *session) list(ctx context.Context, start int64) error {
	listing := map[entry][]byte{}
	for _, source := range s.catalog.sources {
		from, end := source.prefix, clientv3.GetPrefixRangeEnd(source.prefix)
		for more := true; more; {
			page, err := s.kv.Range(ctx, &pb.RangeRequest{Key: []byte(from), RangeEnd: []byte(end), Limit: pageSize, Revision: s.listed}, anySize)
			if err != nil {
				return fmt.Errorf("listing %s: %w", printable(source.prefix), plain(err))
			}
			if s.listed == 0 {
				s.listed = page.GetHeader().GetRevision()
			}
			for _, kv := range page.GetKvs() {
				key := string(kv.GetKey())
				listing[entry{source, key}], from = kv.GetValue(), key+"\x00"
			}
			more = page.GetMore()
		}
	}
	if s.listed < start {
		return wentBack(start, s.listed)
	}
	s.catalog.replace(listing)
	return nil
}

func (s *session) applyAll(ctx context.Context, responses <-chan *pb.WatchResponse, current func()) error {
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

func (s *session) apply(response *pb.WatchResponse) {
	for _, event := range response.GetEvents() {
		kv := event.GetKv()
		e := entry{s.watched[response.GetWatchId()], string(kv.GetKey())}
		switch {
		case kv.GetModRevision() <= s.listed: // the listing has it, or something newer
		case event.GetType() == mvccpb.Event_DELETE:
			s.catalog.remove(e)
		default:
			s.catalog.put(e, kv.GetValue())
		}
	}
}
