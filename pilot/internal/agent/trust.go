package agent

import (
	"context"
	"math/rand/v2"
	"reflect"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	// sdsDelay is ample for an Envoy to take secrets that it has been sent.
	sdsDelay = 2 * time.Second
	// Renewals that do not bring what is wanted are spaced further and further, since replicas may differ for a while.
	firstRenewalPause, maxRenewalPause = 2 * time.Second, 5 * time.Minute
	// unsupportedPause is for a server that is not pilotd, or has no CA. Another may take its place.
	unsupportedPause = 5 * time.Minute
)

// trustFollower renews the certificate when the mesh's roots or signer change, and tells pilotd what the workload holds.
type trustFollower struct {
	upstream *upstream
	rotator  *certRotator
	// readDelay is how long the application may go on with files that have been replaced.
	readDelay time.Duration

	// since is when the workload got the bundle and root of last.
	last  trust.Held
	since time.Time
}

func (f *trustFollower) run(ctx context.Context) error {
	defer f.upstream.close()
	for pause := time.Duration(0); sleep.For(ctx, pause); {
		pause = time.Second/2 + rand.N(time.Second)
		if !f.rotator.current.Load().valid() {
			continue
		}
		if status.Code(f.follow(ctx)) == codes.Unimplemented {
			pause = unsupportedPause
		}
	}
	return nil
}

// follow runs one stream. Its failures are not logged, since the rotator and the relay meet the same.
func (f *trustFollower) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, release, err := f.upstream.acquireChosen(cancel)
	if err != nil {
		return err
	}
	defer release()
	stream, err := trust.Open(ctx, conn)
	if err != nil {
		return err
	}
	notices := make(chan trust.Notice)
	go func() {
		for ctx.Err() == nil {
			notice, err := stream.Receive()
			if err != nil {
				cancel(err)
				return
			}
			select {
			case notices <- notice:
			case <-ctx.Done():
			}
		}
	}()
	var (
		sent    trust.Held
		wanted  *ca.Wanted
		renewAt time.Time
		pause   time.Duration
	)
	for {
		held := f.held()
		if !reflect.DeepEqual(held, sent) {
			_ = stream.Send(held) // Receive reports a failure.
			sent = held
		}
		// What another CA signs, this server cannot ask for.
		if wanted != nil && held.NeedsRenewal(*wanted) && time.Now().After(renewAt) && f.rotator.security.CAAddr == f.upstream.servers.addrs[0] {
			f.rotator.renewNow()
			renewAt, pause = time.Now().Add(pause), min(2*pause, maxRenewalPause)
		}
		next := lookInterval
		if wanted != nil && held.Lag(*wanted) != "" {
			next = time.Second / 2
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case notice := <-notices:
			wanted, renewAt, pause = &notice.Wanted, time.Now().Add(rand.N(max(notice.Spread, 1))), firstRenewalPause
		case <-time.After(next):
		}
	}
}

func (f *trustFollower) held() trust.Held {
	id := f.rotator.current.Load()
	serverRoots, _, _ := f.rotator.security.serverRoots() // Without the file it has none.
	ids := ca.RootSetOf(serverRoots).KeyIDs()
	held := trust.Held{
		Name: f.rotator.workload.Name, Cluster: f.rotator.workload.ClusterID,
		OutsidePod: !f.rotator.security.inPod,
		Bundle:     id.bundle, Root: id.root, ServerRoots: ids[:min(len(ids), trust.MaxServerRoots)], Issued: id.received, Expires: id.expires(),
	}
	if held.Bundle != f.last.Bundle || held.Root != f.last.Root {
		f.last, f.since = held, time.Now()
	}
	held.InUse = time.Since(f.since) > f.readDelay
	return held
}
