package resolve

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// workloadRule is a rule that selects workloads of its namespace, as opposed to a host.
type workloadRule[S any] struct {
	*config.Object
	spec     S
	selector map[string]string
}

func (r workloadRule[S]) object() *config.Object { return r.Object }

// labelled is a workload as selectors see it.
type labelled interface {
	Label(key string) string
	Matches(selector map[string]string) bool
}

// shape is the sorted keys of a selector. A namespace has few shapes, however many
// selectors. So the rules that select a workload are found by one lookup for each.
type shape = model.List[string]

func shapeOf(selector map[string]string) shape {
	return model.ListOf(slices.Sorted(maps.Keys(selector))...)
}

// selectorKey writes the selector of a shape that has the given values. That of the empty shape is "".
func selectorKey(keys shape, value func(key string) string) string {
	var text []byte
	for key := range keys.All() {
		text = strconv.AppendQuote(strconv.AppendQuote(text, key), value(key))
	}
	return string(text)
}

func valuesOf(selector map[string]string) func(key string) string {
	return func(key string) string { return selector[key] }
}

// selection is a namespace and a selectorKey.
type selection struct {
	namespace, selector string
}

// namespaceRules holds one namespace's rules of one kind. It is immutable, so it is compared by pointer. Nil is empty.
type namespaceRules[S any] struct {
	bySelector tree[[]workloadRule[S]] // the oldest first
	// shapes leaves out the empty one, and uses counts the selectors of each.
	shapes model.List[shape]
	uses   map[shape]int
	// all lists the rules, the oldest first.
	all func() []workloadRule[S]
}

func (n *namespaceRules[S]) with(e edit, changed map[string][]workloadRule[S]) *namespaceRules[S] {
	next := &namespaceRules[S]{uses: map[shape]int{}}
	if n != nil {
		next.bySelector, next.uses = n.bySelector, maps.Clone(n.uses)
	}
	for key, rules := range changed {
		keys, before := shapeOf(rules[0].selector), next.bySelector.get(key)
		rules = edited(e, before, rules)
		next.bySelector = next.bySelector.with(key, rules, len(rules) > 0)
		next.uses[keys] += min(len(rules), 1) - min(len(before), 1)
	}
	if next.bySelector.len() == 0 {
		return nil
	}
	maps.DeleteFunc(next.uses, func(keys shape, count int) bool { return count == 0 || keys.Empty() })
	next.shapes = model.ListOf(slices.SortedFunc(maps.Keys(next.uses), func(a, b shape) int {
		return slices.Compare(slices.Collect(a.All()), slices.Collect(b.All()))
	})...)
	next.all = sync.OnceValue(func() []workloadRule[S] {
		all := slices.Concat(slices.Collect(next.bySelector.under(""))...)
		slices.SortFunc(all, byAge)
		return all
	})
	return next
}

// withSelector returns the rules that have one selectorKey, the oldest first.
func (n *namespaceRules[S]) withSelector(key string) []workloadRule[S] {
	if n == nil {
		return nil
	}
	return n.bySelector.get(key)
}

func (n *namespaceRules[S]) selectorShapes() (shapes model.List[shape]) {
	if n == nil {
		return shapes
	}
	return n.shapes
}

// namespaceWide returns the oldest rule without a selector, or the zero value.
func (n *namespaceRules[S]) namespaceWide() (rule workloadRule[S]) {
	if rules := n.withSelector(""); len(rules) > 0 {
		return rules[0]
	}
	return rule
}

// selecting returns the oldest rule whose selector chooses a workload, or the zero value.
func (n *namespaceRules[S]) selecting(workload labelled) (oldest workloadRule[S]) {
	for keys := range n.selectorShapes().All() {
		rules := n.withSelector(selectorKey(keys, workload.Label))
		// A label that is absent has the same key as one that is empty.
		if len(rules) > 0 && workload.Matches(rules[0].selector) && (oldest.Object == nil || byAge(rules[0], oldest) < 0) {
			oldest = rules[0]
		}
	}
	return oldest
}

// namespaceIndex holds the rules of one kind in all namespaces. It is nil if there are none.
type namespaceIndex[S any] struct {
	byNamespace tree[*namespaceRules[S]]
}

// with applies the part of an edit that has specs of type S, and returns the selections whose rules changed.
func (x *namespaceIndex[S]) with(e edit, selectorOf func(S) map[string]string) (*namespaceIndex[S], []selection) {
	changed := map[string]map[string][]workloadRule[S]{}
	for _, object := range e.objects {
		if spec, ok := object.Spec.(S); ok {
			namespace, selector := object.Ref.Namespace, selectorOf(spec)
			if changed[namespace] == nil {
				changed[namespace] = map[string][]workloadRule[S]{}
			}
			key := selectorKey(shapeOf(selector), valuesOf(selector))
			changed[namespace][key] = append(changed[namespace][key], workloadRule[S]{object, spec, selector})
		}
	}
	var next namespaceIndex[S]
	if x != nil {
		next = *x
	}
	var selections []selection
	for namespace, bySelector := range changed {
		rules := x.of(namespace).with(e, bySelector)
		next.byNamespace = next.byNamespace.with(namespace, rules, rules != nil)
		for key := range bySelector {
			selections = append(selections, selection{namespace, key})
		}
	}
	if next.byNamespace.len() == 0 {
		return nil, selections
	}
	return &next, selections
}

func (x *namespaceIndex[S]) of(namespace string) *namespaceRules[S] {
	if x == nil {
		return nil
	}
	return x.byNamespace.get(namespace)
}

// namespaces yields those that have a rule.
func (x *namespaceIndex[S]) namespaces() iter.Seq[string] {
	return func(yield func(string) bool) {
		if x == nil {
			return
		}
		for rules := range x.byNamespace.under("") {
			if !yield(rules.all()[0].Ref.Namespace) {
				return
			}
		}
	}
}
