package etcd

import (
	"context"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

// leases knows the length of each lease that holds an endpoint. That must be
// learned in advance, since it is needed when etcd has lost the lease.
type leases struct {
	mu   sync.Mutex
	byID map[int64]*lease
	// unasked holds those whose length etcd has yet to be asked for.
	unasked map[int64]*lease
}

type lease struct {
	keys   int
	length time.Duration
}

func newLeases() *leases { return &leases{byID: map[int64]*lease{}, unasked: map[int64]*lease{}} }

// count notes that a lease holds more keys, or fewer. The id 0 is no lease.
func (l *leases) count(id int64, keys int) {
	if id == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.byID[id]
	if known == nil {
		known = &lease{}
		l.byID[id], l.unasked[id] = known, known
	}
	known.keys += keys
	if known.keys == 0 {
		delete(l.byID, id)
		delete(l.unasked, id)
	}
}

// length is zero if it is not known.
func (l *leases) length(id int64) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.byID[id]; known != nil {
		return known.length
	}
	return 0
}

// learn asks for the length of each new lease, one at a time, until ctx ends.
func (l *leases) learn(ctx context.Context, client pb.LeaseClient) {
	for ctx.Err() == nil {
		id, found := l.nextUnasked()
		if !found {
			sleep.For(ctx, checkInterval)
			continue
		}
		// A user who may not ask gets the default grace.
		answer, _ := client.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: id})
		l.mu.Lock()
		if asked := l.unasked[id]; asked != nil && ctx.Err() == nil {
			asked.length = time.Duration(answer.GetGrantedTTL()) * time.Second
			delete(l.unasked, id)
		}
		l.mu.Unlock()
	}
}

func (l *leases) nextUnasked() (id int64, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.unasked {
		return id, true
	}
	return 0, false
}
