// Package credentials gives gateways the Secrets that they may read.
package credentials

import (
	"context"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/referent"
)

// Options configures a Store.
type Options struct {
	// Cluster is the id of the local one, whose Secrets these are.
	Cluster   string
	Referents *referent.Store
	// MayRead reports whether an account may get a Secret of its own namespace.
	MayRead  func(ctx context.Context, account model.Account, secret string) (bool, error)
	Findings *model.Findings
}

// Store is a model.SecretSource. An account may read what its own Gateway refers to, and what MayRead lets it.
type Store struct {
	Options
	ctx context.Context

	mu      sync.Mutex
	secrets map[string]*secret
	readers map[model.Account]*reader
	// grants is by Gateway, and granted counts its names by account.
	grants  map[model.ObjectID]grant
	granted map[grantedName]int
	// turns bounds the reviews under way.
	turns chan struct{}
}

type grant struct {
	to    model.Account
	names []string
}

type grantedName struct {
	to   model.Account
	name string
}

// reader is an account, for as long as it follows something.
type reader struct {
	followers map[*follower]bool
	// reviews is by the name of a Secret. They go on until ctx ends.
	reviews map[string]*review
	ctx     context.Context
	cancel  context.CancelFunc
}

type review struct {
	answered, allowed bool
	// askers is empty once no follower needs it.
	askers map[*follower]bool
}

type follower struct {
	account model.Account
	name    secretName
	deliver func(*model.Secret)
	// secret is nil unless the account may read it.
	secret    *secret
	delivered *model.Secret
	told      bool
}

// NewStore returns one that works until ctx ends.
func NewStore(ctx context.Context, options Options) *Store {
	return &Store{
		Options: options, ctx: ctx, secrets: map[string]*secret{}, readers: map[model.Account]*reader{},
		grants: map[model.ObjectID]grant{}, granted: map[grantedName]int{}, turns: make(chan struct{}, maxReviews),
	}
}

// Grant replaces the secrets that a Gateway lets an account read.
func (s *Store) Grant(gateway model.ObjectID, to model.Account, names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to.Cluster = s.Cluster
	old := s.grants[gateway]
	delete(s.grants, gateway)
	for _, name := range names {
		s.grants[gateway] = grant{to, names}
		s.granted[grantedName{to, name}]++
		s.acquire(parseName(name, to.Namespace)) // It has a last good version before any gateway asks.
	}
	for _, name := range old.names {
		key := grantedName{old.to, name}
		s.granted[key]--
		if s.granted[key] == 0 {
			delete(s.granted, key)
		}
		s.release(s.secrets[parseName(name, old.to.Namespace).key])
	}
	s.reconsider(to)
	s.reconsider(old.to)
}

// Follow implements model.SecretSource.
func (s *Store) Follow(account model.Account, name string, deliver func(*model.Secret)) (stop func()) {
	if account.Cluster == "" { // A certificate names none.
		account.Cluster = s.Cluster
	}
	f := &follower{account: account, name: parseName(name, account.Namespace), deliver: deliver}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readers[account] == nil {
		ctx, cancel := context.WithCancel(s.ctx)
		s.readers[account] = &reader{followers: map[*follower]bool{}, reviews: map[string]*review{}, ctx: ctx, cancel: cancel}
	}
	r := s.readers[account]
	r.followers[f] = true
	s.serve(f)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.detach(f)
		delete(r.followers, f)
		if asked := r.reviews[f.name.reviewed()]; asked != nil {
			delete(asked.askers, f)
		}
		if len(r.followers) == 0 {
			delete(s.readers, account)
			r.cancel()
		}
	}
}

func (s *Store) reconsider(account model.Account) {
	if r := s.readers[account]; r != nil {
		for f := range r.followers {
			s.serve(f)
		}
	}
}

// serve tells a follower what it may have now. Nothing is read from the cluster for one that may not have it.
func (s *Store) serve(f *follower) {
	var current *model.Secret
	switch allowed, known := s.allows(f); {
	case !known:
		return
	case !allowed:
		s.detach(f)
	default:
		if f.secret == nil {
			f.secret = s.acquire(f.name)
			f.secret.followers[f] = true
		}
		if f.secret.pending {
			return
		}
		current = f.secret.good
	}
	if !f.told || current != f.delivered {
		f.told, f.delivered = true, current
		f.deliver(current)
	}
}

func (s *Store) detach(f *follower) {
	if f.secret != nil {
		delete(f.secret.followers, f)
		s.release(f.secret)
		f.secret = nil
	}
}

func (s *Store) allows(f *follower) (allowed, known bool) {
	switch {
	case f.account.Cluster != s.Cluster || len(f.name.objects) == 0:
		return false, true
	case s.granted[grantedName{f.account, f.name.written}] > 0:
		return true, true
	case f.name.reviewed() == "":
		return false, true
	}
	r, secret := s.readers[f.account], f.name.reviewed()
	if r.reviews[secret] == nil {
		r.reviews[secret] = &review{askers: map[*follower]bool{}}
		go s.keepReviewing(f.account, r, secret, r.reviews[secret])
	}
	asked := r.reviews[secret]
	asked.askers[f] = true
	return asked.allowed, asked.answered
}
