package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// An endpoint that etcd has lost stays for one lease, within these bounds, for its owner to write it again.
const (
	minGrace = 10 * time.Second
	maxGrace = 5 * time.Minute
)

// fate says what became of the endpoints that a new listing lacks.
type fate int

const (
	// deleted means that etcd still has the history in which they existed.
	deleted fate = iota
	// lost means that it has another: it was wiped, or restored from a backup.
	lost
	// untold means that a compaction hides which. A restore can be made to look so.
	untold
)

// fateOfMissing asks etcd whether it remembers the newest endpoint that a listing lacks.
func (s *session) fateOfMissing(ctx context.Context, listing map[entry]record) (fate, error) {
	e, revision := s.catalog.newestMissing(listing)
	if revision == 0 {
		return deleted, nil
	}
	if e.shortened() {
		return untold, nil
	}
	past, err := s.kv.Range(ctx, &pb.RangeRequest{Key: []byte(e.key), Revision: s.catalog.revision, KeysOnly: true})
	switch cause := rpctypes.Error(err); {
	case errors.Is(cause, rpctypes.ErrFutureRev):
		return lost, nil
	case errors.Is(cause, rpctypes.ErrCompacted):
		return untold, nil
	case err != nil:
		return untold, fmt.Errorf("reading %s: %w", printable(e.key), plain(err))
	case len(past.GetKvs()) == 1 && past.GetKvs()[0].GetModRevision() == revision:
		return deleted, nil
	default:
		return lost, nil
	}
}

// newestMissing returns the revision 0 if the listing lacks no endpoint but those in their grace.
func (c *catalog) newestMissing(listing map[entry]record) (newest entry, revision int64) {
	for _, s := range c.services {
		for e, r := range s.records {
			_, listed := listing[e]
			if _, graced := c.graces[e]; !listed && !graced && r.revision > revision {
				newest, revision = e, r.revision
			}
		}
	}
	return newest, revision
}

// spare starts the grace of an endpoint that a listing lacks, and reports whether it gets one.
// One that is running starts afresh, since its owner has not had etcd for all of it either.
func (c *catalog) spare(e entry, r record, missing fate, now time.Time) bool {
	if _, graced := c.graces[e]; !graced && (missing == deleted || missing == untold && r.lease == 0) {
		return false
	}
	c.graces[e] = now.Add(min(max(c.leases.length(r.lease), minGrace), maxGrace))
	return true
}

// endGraces drops the endpoints that nobody has written again in time.
func (c *catalog) endGraces(now time.Time) {
	// Their owners may write by the thousand, and each write must not cost a scan.
	if now.Sub(c.gracesChecked) < checkInterval/2 {
		return
	}
	c.gracesChecked = now
	for e, until := range c.graces {
		if !now.Before(until) {
			c.remove(e)
		}
	}
	var findings []model.Finding
	if len(c.graces) > 0 {
		findings = append(findings, model.Finding{
			Severity: model.Warning, Object: model.ObjectRef{Kind: "Etcd"},
			Cause:  "keys are gone that it has no record of deleting, as after a wipe or a restore",
			Effect: "each of their endpoints stays for one lease, for its owner to write it again",
		})
	}
	c.options.Findings.Set("etcd/grace", findings...)
}
