package resolve

import (
	"iter"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// HostRule is a rule under one of its hosts.
type HostRule[S comparable] struct {
	*ir.Source
	Object S
	// Pattern is the host in full, which may start with "*".
	Pattern string
}

// fewRules is as many as are quicker to scan than to index.
const fewRules = 8

// PatternRules holds the rules of one kind that have the same pattern. Host configs share it, and compare it by pointer.
type PatternRules[S comparable] struct {
	Rules []HostRule[S] // the oldest first
	// byNamespace is nil if the rules are few.
	byNamespace map[string][]HostRule[S]
}

func newPatternRules[S comparable](rules []HostRule[S]) *PatternRules[S] {
	set := &PatternRules[S]{Rules: rules}
	if len(rules) > fewRules {
		set.byNamespace = map[string][]HostRule[S]{}
		for _, rule := range rules {
			set.byNamespace[rule.Ref.Namespace] = append(set.byNamespace[rule.Ref.Namespace], rule)
		}
	}
	return set
}

// including returns at least the rules of a namespace, which it asks for only if the rules are many.
func (s *PatternRules[S]) including(namespace func() string) []HostRule[S] {
	if s.byNamespace == nil {
		return s.Rules
	}
	return s.byNamespace[namespace()]
}

// HostRules holds all rules of one kind that cover a host, the most specific pattern first.
type HostRules[S comparable] []*PatternRules[S]

// All yields the rules in order of precedence.
func (h HostRules[S]) All() iter.Seq[HostRule[S]] {
	return func(yield func(HostRule[S]) bool) {
		for _, set := range h {
			for _, rule := range set.Rules {
				if !yield(rule) {
					return
				}
			}
		}
	}
}

// Named returns the rules whose pattern is exactly host.
func (h HostRules[S]) Named(host string) []HostRule[S] {
	if len(h) == 0 || h[0].Rules[0].Pattern != host {
		return nil
	}
	return h[0].Rules
}

// hostIndex finds the rules of one kind that cover a host.
type hostIndex[S comparable] struct {
	exact     tree[*PatternRules[S]]
	wildcards tree[*PatternRules[S]] // by reversed suffix
}

// with applies an edit, whose rules are given by pattern.
func (x hostIndex[S]) with(e edit, changed map[string][]HostRule[S]) hostIndex[S] {
	for pattern, rules := range changed {
		sets, key := &x.exact, pattern
		if suffix, wildcard := strings.CutPrefix(pattern, "*"); wildcard {
			sets, key = &x.wildcards, reversed(suffix)
		}
		var before []HostRule[S]
		if set := sets.get(key); set != nil {
			before = set.Rules
		}
		rules = edited(e, before, rules)
		*sets = sets.with(key, newPatternRules(rules), len(rules) > 0)
	}
	return x
}

func (x hostIndex[S]) lookup(host string) (rules HostRules[S]) {
	if set := x.exact.get(host); set != nil {
		rules = append(rules, set)
	}
	if x.wildcards.len() > 0 {
		rules = slices.AppendSeq(rules, x.wildcards.along(reversed(host)))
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
