package jwks

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	// defaultTimeout is Istio's.
	defaultTimeout, longestTimeout = 5 * time.Second, time.Minute
	// A namespace gets a share of the fetches at a time, so that its slow servers hold up no other's keys.
	maxConcurrentFetches, maxFetchesOfNamespace = 64, 8
)

// timing is shortened by tests.
type timing struct {
	// A set is fetched again when its max-age has passed, within these bounds.
	soonestRefresh, latestRefresh time.Duration
	// The pause after a failure doubles from the first to the last.
	firstRetry, lastRetry time.Duration
	// startup is the most that serving waits for the first fetches.
	startup time.Duration
}

var defaultTiming = timing{
	soonestRefresh: 5 * time.Second, latestRefresh: 5 * time.Minute, firstRetry: time.Second / 2, lastRetry: 30 * time.Second, startup: defaultTimeout,
}

// Fetcher keeps an ir.KeySet current for each location that a RequestAuthentication names.
type Fetcher struct {
	ctx      context.Context
	apply    func(ir.Edits)
	findings *model.Findings
	client   client
	timing   timing
	turns    *semaphore.Weighted

	// mu is held while apply runs, which keeps its edits in order.
	mu sync.Mutex
	// rules holds those that fetch keys, by the Key of their RequestAuthentication.
	rules   map[string][]*rule
	sources map[ir.KeyLocation]*source
	// shares is by namespace, with "" for the locations that several name.
	shares map[string]*semaphore.Weighted
}

// rule is one JWTProvider's need for keys.
type rule struct {
	object   *ir.Source
	field    string
	location ir.KeyLocation
	timeout  time.Duration
}

// source is one location, for as long as some rule needs it. The Fetcher's mutex guards it.
type source struct {
	origin *ir.Source
	rules  map[*rule]bool
	stop   context.CancelFunc
	// tried is closed once the first fetch has ended, or is no longer needed.
	tried chan struct{}
	keys  string
	fault error
}

// NewFetcher returns a Fetcher that gives its edits to apply until ctx ends.
func NewFetcher(ctx context.Context, apply func(ir.Edits), findings *model.Findings) *Fetcher {
	return &Fetcher{
		ctx: ctx, apply: apply, findings: findings, client: newClient(forbidden), timing: defaultTiming,
		turns: semaphore.NewWeighted(maxConcurrentFetches), rules: map[string][]*rule{}, sources: map[ir.KeyLocation]*source{},
		shares: map[string]*semaphore.Weighted{},
	}
}

// ApplyConfig takes the edits of all config, and does not wait for any fetch.
func (f *Fetcher) ApplyConfig(edits ir.Edits) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// All new rules come before any old one goes, so that keys outlive an edit or a renaming.
	var old []*rule
	touched := map[ir.KeyLocation]bool{}
	for key, object := range edits {
		old = append(old, f.rules[key]...)
		delete(f.rules, key)
		for _, r := range rulesOf(object) {
			f.rules[key] = append(f.rules[key], r)
			f.sourceAt(r.location).rules[r], touched[r.location] = true, true
		}
	}
	for _, r := range old {
		delete(f.sources[r.location].rules, r)
		touched[r.location] = true
	}
	for location := range touched {
		s := f.sources[location]
		f.report(s)
		if len(s.rules) == 0 {
			s.stop()
			delete(f.sources, location)
			f.apply(ir.Edits{s.origin.Key(): nil})
		}
	}
}

func rulesOf(object ir.Object) (rules []*rule) {
	policy, ok := object.(*ir.RequestAuthentication)
	if !ok {
		return nil
	}
	for i, provider := range policy.Providers {
		if location, fetched := provider.KeysAt(); fetched {
			field := ".jwksUri"
			if location.Discovery {
				field = ".issuer"
			}
			rules = append(rules, &rule{policy.Source, model.ItemPath("spec.jwtRules", i) + field, location, provider.FetchTimeout.Or(defaultTimeout)})
		}
	}
	return rules
}

func (f *Fetcher) sourceAt(location ir.KeyLocation) *source {
	if f.sources[location] == nil {
		ctx, stop := context.WithCancel(f.ctx)
		origin := &ir.Source{Ref: model.ObjectRef{Kind: "KeySet", Name: location.String()}}
		f.sources[location] = &source{origin: origin, rules: map[*rule]bool{}, stop: stop, tried: make(chan struct{})}
		go f.follow(ctx, location, f.sources[location])
	}
	return f.sources[location]
}

// AwaitFirstFetches returns once each location that is known has been tried, or after a few seconds.
// Sidecars that were served before a restart would otherwise lose their keys for a moment.
func (f *Fetcher) AwaitFirstFetches() {
	var pending []chan struct{}
	f.mu.Lock()
	for _, s := range f.sources {
		pending = append(pending, s.tried)
	}
	f.mu.Unlock()
	patience := time.After(f.timing.startup)
	for _, tried := range pending {
		select {
		case <-tried:
		case <-patience:
			return
		}
	}
}

func (f *Fetcher) follow(ctx context.Context, location ir.KeyLocation, s *source) {
	tried := sync.OnceFunc(func() { close(s.tried) })
	defer tried()
	retry := f.timing.firstRetry
	for ctx.Err() == nil {
		found, err := f.fetchInTurn(ctx, location, s)
		pause := min(max(cmp.Or(found.maxAge, f.timing.latestRefresh), f.timing.soonestRefresh), f.timing.latestRefresh)
		if f.record(ctx, location, s, found, err) {
			retry = f.timing.firstRetry
		} else {
			pause, retry = retry, min(2*retry, f.timing.lastRetry)
		}
		tried()
		if !sleep.For(ctx, pause) {
			return
		}
	}
}

func (f *Fetcher) fetchInTurn(ctx context.Context, location ir.KeyLocation, s *source) (document, error) {
	for _, turns := range []*semaphore.Weighted{f.shareOf(s), f.turns} {
		if err := turns.Acquire(ctx, 1); err != nil {
			return document{}, err
		}
		defer turns.Release(1)
	}
	return f.client.keySet(ctx, location, f.timeoutOf(s))
}

func (f *Fetcher) shareOf(s *source) *semaphore.Weighted {
	f.mu.Lock()
	defer f.mu.Unlock()
	namespace, first := "", true
	for r := range s.rules {
		if !first && r.object.Ref.Namespace != namespace {
			namespace = ""
			break
		}
		namespace, first = r.object.Ref.Namespace, false
	}
	if f.shares[namespace] == nil {
		f.shares[namespace] = semaphore.NewWeighted(maxFetchesOfNamespace)
	}
	return f.shares[namespace]
}

// timeoutOf returns that of the most patient rule.
func (f *Fetcher) timeoutOf(s *source) (timeout time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for r := range s.rules {
		timeout = max(timeout, r.timeout)
	}
	return min(timeout, longestTimeout)
}

// record puts the outcome of a fetch in force, and reports whether it has brought keys.
// Any key set replaces the last, even one without keys: that is how an issuer withdraws them.
func (f *Fetcher) record(ctx context.Context, location ir.KeyLocation, s *source, found document, fault error) bool {
	keys, answered := "", false
	if fault == nil {
		keys, fault = Usable(string(found.body))
		answered = !errors.Is(fault, errNotASet)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	if answered && keys != s.keys {
		// An index tells the versions of an object apart by their Source.
		s.keys, s.origin = keys, new(*s.origin)
		f.apply(ir.EditsOf(&ir.KeySet{Source: s.origin, Location: location, JWKS: keys}))
	}
	if keys != "" {
		fault = nil // An issuer may well have keys of other kinds too.
	}
	s.fault = fault
	f.report(s)
	return keys != ""
}

func (f *Fetcher) report(s *source) {
	var findings []model.Finding
	severity, effect := model.Error, "sidecars refuse this issuer's tokens until there are keys; pilotd keeps trying"
	if s.keys != "" {
		severity, effect = model.Warning, "sidecars keep the last keys; pilotd keeps trying"
	}
	if s.fault != nil {
		for r := range s.rules {
			findings = append(findings, r.object.Finding(severity, r.field, "cannot fetch the key set: "+s.fault.Error(), effect))
		}
	}
	f.findings.Set("jwks/"+s.origin.Key(), findings...)
}
