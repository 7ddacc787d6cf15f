package plan

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/config"
)

// namespaceRule is a rule that applies to workloads of its namespace, as opposed to a host.
type namespaceRule[S any] struct {
	*config.Object
	spec S
}

// namespaceIndex holds the rules of one such kind. Plans compare it by pointer,
// so Rules keeps the previous one for as long as the kind has not changed.
type namespaceIndex[S any] struct {
	objects     []*config.Object
	byNamespace map[string][]namespaceRule[S] // the oldest first
}

// indexNamespaces indexes those of the sorted objects that have a spec of type S. It returns nil if there are none.
func indexNamespaces[S any](objects []*config.Object, previous *namespaceIndex[S]) *namespaceIndex[S] {
	index := &namespaceIndex[S]{byNamespace: map[string][]namespaceRule[S]{}}
	for _, object := range objects {
		if spec, ok := object.Spec.(S); ok {
			index.objects = append(index.objects, object)
			index.byNamespace[object.Ref.Namespace] = append(index.byNamespace[object.Ref.Namespace], namespaceRule[S]{object, spec})
		}
	}
	switch {
	case len(index.objects) == 0:
		return nil
	case previous != nil && slices.Equal(previous.objects, index.objects):
		return previous
	default:
		return index
	}
}

func (x *namespaceIndex[S]) in(namespace string) []namespaceRule[S] {
	if x == nil {
		return nil
	}
	return x.byNamespace[namespace]
}

// first returns the spec of the oldest rule in a namespace that passes the test, or nil.
func (x *namespaceIndex[S]) first(namespace string, test func(S) bool) (spec S) {
	for _, rule := range x.in(namespace) {
		if test(rule.spec) {
			return rule.spec
		}
	}
	return spec
}
