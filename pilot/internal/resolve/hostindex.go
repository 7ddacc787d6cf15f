package resolve

import (
	"iter"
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

func (r hostRule[S]) object() *config.Object { return r.Object }

// fewRules is as many as are quicker to scan than to index.
const fewRules = 8

// ruleSet holds the rules of one kind that have the same pattern. Host configs share it, and compare it by pointer.
type ruleSet[S comparable] struct {
	rules []hostRule[S] // the oldest first
	// byNamespace is nil if the rules are few.
	byNamespace map[string][]hostRule[S]
}

func newRuleSet[S comparable](rules []hostRule[S]) *ruleSet[S] {
	set := &ruleSet[S]{rules: rules}
	if len(rules) > fewRules {
		set.byNamespace = map[string][]hostRule[S]{}
		for _, rule := range rules {
			set.byNamespace[rule.Ref.Namespace] = append(set.byNamespace[rule.Ref.Namespace], rule)
		}
	}
	return set
}

// including returns at least the rules of a namespace, which it asks for only if the rules are many.
func (s *ruleSet[S]) including(namespace func() string) []hostRule[S] {
	if s.byNamespace == nil {
		return s.rules
	}
	return s.byNamespace[namespace()]
}

// hostRules holds all rules of one kind that cover a host, the most specific pattern first.
type hostRules[S comparable] []*ruleSet[S]

func (h hostRules[S]) all() iter.Seq[hostRule[S]] {
	return func(yield func(hostRule[S]) bool) {
		for _, set := range h {
			for _, rule := range set.rules {
				if !yield(rule) {
					return
				}
			}
		}
	}
}

// named returns the rules whose pattern is exactly host.
func (h hostRules[S]) named(host string) []hostRule[S] {
	if len(h) == 0 || h[0].rules[0].pattern != host {
		return nil
	}
	return h[0].rules
}

// hostIndex finds the rules of one kind that cover a host.
type hostIndex[S comparable] struct {
	exact     tree[*ruleSet[S]]
	wildcards tree[*ruleSet[S]] // by reversed suffix
}

// with applies an edit, whose rules are given by pattern.
func (x hostIndex[S]) with(e edit, changed map[string][]hostRule[S]) hostIndex[S] {
	for pattern, rules := range changed {
		sets, key := &x.exact, pattern
		if suffix, wildcard := strings.CutPrefix(pattern, "*"); wildcard {
			sets, key = &x.wildcards, reversed(suffix)
		}
		var before []hostRule[S]
		if set := sets.get(key); set != nil {
			before = set.rules
		}
		rules = edited(e, before, rules)
		*sets = sets.with(key, newRuleSet(rules), len(rules) > 0)
	}
	return x
}

func (x hostIndex[S]) lookup(host string) (rules hostRules[S]) {
	if x.wildcards.len() > 0 {
		rules = slices.Collect(x.wildcards.along(reversed(host)))
	}
	if set := x.exact.get(host); set != nil {
		rules = append(rules, set)
	}
	slices.Reverse(rules)
	return rules
}

// matchHost reports whether host is pattern, or ends in what follows its leading "*".
func matchHost(pattern, host string) bool {
	if suffix, wildcard := strings.CutPrefix(pattern, "*"); wildcard {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == host
}
