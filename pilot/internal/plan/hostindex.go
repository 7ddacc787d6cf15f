package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/config"
)

// hostRule is a rule under one of its hosts.
type hostRule[S comparable] struct {
	*config.Object
	spec S
	// pattern is the host in full, which may start with "*".
	pattern string
}

// hostIndex finds the rules of one kind that name a host.
type hostIndex[S comparable] struct {
	exact     map[string][]hostRule[S]
	wildcards []hostRule[S] // the longest first
}

// add must be called for the oldest rule first.
func (x *hostIndex[S]) add(object *config.Object, spec S, pattern string) {
	rule := hostRule[S]{object, spec, pattern}
	if strings.HasPrefix(pattern, "*") {
		x.wildcards = append(x.wildcards, rule)
		slices.SortStableFunc(x.wildcards, func(a, b hostRule[S]) int { return cmp.Compare(len(b.pattern), len(a.pattern)) })
		return
	}
	if x.exact == nil {
		x.exact = map[string][]hostRule[S]{}
	}
	x.exact[pattern] = append(x.exact[pattern], rule)
}

// lookup returns a host's rules: the most specific first, and among equals the oldest.
func (x *hostIndex[S]) lookup(host string) []hostRule[S] {
	rules := slices.Clip(x.exact[host])
	for _, rule := range x.wildcards {
		if matchHost(rule.pattern, host) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// matchHost reports whether host is pattern, or ends in what follows its leading "*".
func matchHost(pattern, host string) bool {
	if suffix, wildcard := strings.CutPrefix(pattern, "*"); wildcard {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == host
}

// changedSince returns the exact hosts whose rules differ from those in old. It
// reports false if a wildcard's do, since that may concern any host.
func (x *hostIndex[S]) changedSince(old *hostIndex[S]) (hosts []string, bounded bool) {
	for host, rules := range x.exact {
		if !slices.Equal(rules, old.exact[host]) {
			hosts = append(hosts, host)
		}
	}
	for host := range old.exact {
		if x.exact[host] == nil {
			hosts = append(hosts, host)
		}
	}
	return hosts, slices.Equal(x.wildcards, old.wildcards)
}
