package config

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/keyed"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Change is one object before and after an update. Old or New may be nil.
type Change struct {
	Old, New *Object
}

// IREdits returns the changes to the neutral model.
func IREdits(changes []Change) ir.Edits {
	edits := ir.Edits{}
	for _, change := range changes {
		if change.New != nil && change.New.IR != nil {
			edits[change.New.IR.Origin().Key()] = change.New.IR
		} else if change.Old != nil && change.Old.IR != nil {
			edits[change.Old.IR.Origin().Key()] = nil
		}
	}
	return edits
}

// Store merges the objects of all sources. It is safe for concurrent use.
type Store struct {
	findings     *model.Findings
	localCluster string
	revision     string
	generations  atomic.Uint64
	version      atomic.Uint64

	// mu is held while observers run, which keeps their batches in order.
	mu        sync.Mutex
	sources   map[sourceID]*source
	effective keyed.Set[Key, *Object]
	observers []func([]Change)
	// folderErr is why the folder has been unreadable since folderErrSince, if it is.
	folderErr      error
	folderErrSince time.Time
}

// sourceID names one kind in one cluster. The zero value names the folder.
type sourceID struct {
	cluster, kind string
}

type source struct {
	generation uint64
	claims     keyed.Set[Key, *claim]
}

// claim is what one source says of one key.
type claim struct {
	// results has several members if the folder defines the key more than once. For a Resource
	// of a cluster it has none if there is nothing to report, since valid then says all.
	results []*Result
	// valid is the version that the source stands by: the last valid one, if any.
	valid *Object
	// others holds the definitions that are for another revision.
	others []*Result
}

// first returns one of its definitions, or nil if it has only valid.
func (c *claim) first() *Result {
	for _, results := range [...][]*Result{c.results, c.others} {
		if len(results) > 0 {
			return results[0]
		}
	}
	return nil
}

func (c *claim) Key() Key {
	if first := c.first(); first != nil {
		return keyOf(first.Ref)
	}
	return c.valid.Key()
}

// claimOf returns the zero value if the source says nothing of a key.
func (s *source) claimOf(key Key) claim {
	if found := s.claims.Get(key); found != nil {
		return *found
	}
	return claim{}
}

// update replaces some or all of one source's objects.
type update struct {
	source sourceID
	// generation tells feeds of one source apart. Once a later one has given a
	// complete update, those of earlier ones are dropped.
	generation uint64
	// results is in order of precedence for each key. An empty list removes the key.
	results  map[Key][]*Result
	complete bool
}

// NewStore returns an empty store for the default revision, in which the folder counts as part of localCluster.
func NewStore(findings *model.Findings, localCluster string) *Store {
	return NewRevisionStore(findings, localCluster, DefaultRevision)
}

// NewRevisionStore is NewStore for any revision.
func NewRevisionStore(findings *model.Findings, localCluster, revision string) *Store {
	return &Store{findings: findings, localCluster: localCluster, revision: revision, sources: map[sourceID]*source{}}
}

// Observe calls notify with the objects that exist already, if any, and then
// once for each update that changes something. Calls come one at a time and in
// order. notify must neither call the store nor modify its argument.
func (s *Store) Observe(notify func([]Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, notify)
	var changes []Change
	for _, object := range s.inOrder() {
		changes = append(changes, Change{New: object})
	}
	if len(changes) > 0 {
		notify(changes)
	}
}

// Objects returns the objects in force, in order of key.
func (s *Store) Objects() []*Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inOrder()
}

func (s *Store) inOrder() []*Object {
	return slices.SortedFunc(s.effective.All(), func(a, b *Object) int { return compareKeys(a.Key(), b.Key()) })
}

// FolderFault returns why the folder as a whole cannot be read, and since when.
func (s *Store) FolderFault() (since time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.folderErrSince, s.folderErr
}

func (s *Store) noteScan(source sourceID, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if source != (sourceID{}) {
		return
	}
	if s.folderErr == nil {
		s.folderErrSince = time.Now()
	}
	s.folderErr = err
}

// RemoveCluster removes all that came from a cluster's API server. Call it
// after that cluster's WatchCluster has returned.
func (s *Store) RemoveCluster(cluster string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var touched []Key
	for id, source := range s.sources {
		if id.cluster == cluster && id != (sourceID{}) {
			touched = slices.AppendSeq(touched, source.claims.Keys())
			delete(s.sources, id)
		}
	}
	s.publish(touched)
}

func (s *Store) apply(u update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	src := s.sources[u.source]
	if src == nil {
		src = &source{}
		s.sources[u.source] = src
	}
	if u.generation < src.generation {
		return
	}
	var touched []Key
	if u.complete {
		src.generation = u.generation
		for key := range src.claims.Keys() {
			if _, listed := u.results[key]; !listed {
				src.claims.Delete(key)
				touched = append(touched, key)
			}
		}
	}
	for key, all := range u.results {
		results, others := byRevision(all, s.revision)
		switch old := src.claimOf(key); {
		case slices.Equal(old.results, results) && slices.Equal(old.others, others) && (len(results) > 0 || old.valid == nil):
			continue
		case len(results)+len(others) == 0:
			src.claims.Delete(key)
		case len(results) == 0:
			src.claims.Put(&claim{others: others})
		case u.source != sourceID{} && results[0].isPlainResource():
			src.claims.Put(&claim{valid: results[0].Object})
		default:
			src.claims.Put(&claim{results, lastValid(results, old.valid), others})
		}
		touched = append(touched, key)
	}
	s.publish(touched)
}

func (r *Result) isPlainResource() bool {
	return r.Object != nil && r.Object.IsResource() && len(r.Findings) == 0
}

// lastValid picks the first valid result. A refused one stands for the previous
// version, so that a typo does not hand the key to a duplicate in another file.
func lastValid(results []*Result, previous *Object) *Object {
	for i, result := range results {
		// After a restart, too, a duplicate must not take the place of a security rule.
		if result.Fallback != nil && (previous == nil || result.supersedes(previous)) {
			return nil
		}
		if result.Object == nil {
			continue
		}
		if previous != nil && previous.Ref.File != result.Ref.File &&
			slices.ContainsFunc(results[:i], func(refused *Result) bool { return refused.Ref.File == previous.Ref.File }) {
			break
		}
		return result.Object
	}
	return previous
}

// effective returns the version that the source stands by or, without one, a fallback.
func (c *claim) effective() *Object {
	object := c.valid
	for _, result := range c.results {
		object = cmp.Or(object, result.Fallback)
	}
	return object
}

func (s *Store) publish(touched []Key) {
	s.version.Add(uint64(len(touched)))
	slices.SortFunc(touched, compareKeys)
	var changes []Change
	for _, key := range touched {
		old, winner := s.effective.Get(key), s.resolve(key)
		if winner == nil {
			s.effective.Delete(key)
		} else {
			s.effective.Put(winner)
		}
		if !old.equal(winner) {
			changes = append(changes, Change{old, winner})
		}
	}
	if len(changes) > 0 {
		for _, notify := range s.observers {
			notify(changes)
		}
	}
}

// resolve returns the version of key that is in force, the folder's before the
// cluster's, and reports on all of them.
func (s *Store) resolve(key Key) *Object {
	var winner *Object
	var findings []model.Finding
	for _, id := range [...]sourceID{{}, {key.Cluster, key.Kind}} {
		if s.sources[id] == nil {
			continue
		}
		claim := s.sources[id].claimOf(key)
		winner = cmp.Or(winner, claim.effective())
		for _, other := range claim.others {
			findings = append(findings, other.revisionFinding(s.revision))
		}
		if len(claim.results) == 0 {
			findings = append(findings, overruled(claim.valid, winner)...)
		}
		for _, result := range claim.results {
			findings = append(append(findings, result.Findings...), overruled(result.Object, winner)...)
		}
	}
	s.findings.Set("config/object/"+key.String(), findings...)
	return winner
}

// overruled reports on a definition, which may be nil, unless it is the one in force.
func overruled(object, winner *Object) []model.Finding {
	if object == nil || object == winner || winner.IsReferent() {
		return nil
	}
	place := model.ObjectRef{File: winner.Ref.File, Line: winner.Ref.Line}
	return []model.Finding{object.Finding(model.Warning, "", "the object is also defined at "+place.String(), "this definition is ignored")}
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
