package resolve

import (
	"iter"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Services is an immutable index of the hosts that are defined. The zero value is empty.
type Services struct {
	byHost orderedTree[[]*model.DescribedService, fromEnd]
	// listings holds each host under every Key that lists it.
	listings tree[struct{}]
	podIPs   tree[podIPs]   // by host
	blocks   tree[blockUse] // by cluster, then block
}

// With replaces a host's definitions.
func (s Services) With(host string, definitions []*model.DescribedService) Services {
	return s.WithAll(map[string][]*model.DescribedService{host: definitions})
}

// WithAll replaces those of some hosts, with far less copying than one by one.
func (s Services) WithAll(byHost map[string][]*model.DescribedService) Services {
	next := s
	next.byHost, next.listings, next.blocks = s.byHost.asDraft(), s.listings.asDraft(), s.blocks.asDraft()
	for host, definitions := range byHost {
		next = next.redefine(s, host, definitions)
	}
	next.byHost, next.listings, next.blocks = next.byHost.finished(), next.listings.finished(), next.blocks.finished()
	return next
}

func (s Services) redefine(before Services, host string, definitions []*model.DescribedService) Services {
	definitions = sortedServices(definitions)
	s.byHost = s.byHost.with(host, definitions, len(definitions) > 0)
	return s.countBlocks(definitions, 1).countBlocks(before.Of(host), -1).relist(before, host)
}

// WithPodIPs replaces those of a host.
func (s Services) WithPodIPs(host string, pods []model.PodIP) Services {
	before := s
	s.podIPs = s.podIPs.with(host, pods, len(pods) > 0)
	return s.relist(before, host)
}

// PodIPs returns those of a host. The caller must not change them.
func (s Services) PodIPs(host string) []model.PodIP { return s.podIPs.get(host) }

// Of returns a host's definitions in order of precedence. The caller must not change them.
func (s Services) Of(host string) []*model.DescribedService { return s.byHost.get(host) }

// Matching yields the hosts that a pattern covers, which is a host or starts with "*".
func (s Services) Matching(pattern string) iter.Seq[string] {
	return func(yield func(string) bool) {
		suffix, wildcard := strings.CutPrefix(pattern, "*")
		if !wildcard {
			if len(s.Of(pattern)) > 0 {
				yield(pattern)
			}
			return
		}
		for definitions := range s.byHost.under(suffix) {
			if !yield(definitions[0].Host) {
				return
			}
		}
	}
}

// In yields the definitions of a namespace.
func (s Services) In(namespace string) iter.Seq[*model.DescribedService] {
	return func(yield func(*model.DescribedService) bool) {
		for key := range s.listings.keysUnder(Key{Kind: LabelKey, Namespace: namespace}.scope()) {
			for _, service := range s.Of(key[strings.LastIndex(key, keySeparator)+len(keySeparator):]) {
				if service.Namespace == namespace && !yield(service) {
					return
				}
			}
		}
	}
}

// Empty reports whether no host is defined.
func (s Services) Empty() bool { return s.byHost.len() == 0 }
