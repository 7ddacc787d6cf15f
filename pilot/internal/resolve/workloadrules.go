package resolve

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// WorkloadRule is a rule that selects workloads of its namespace, as opposed to a host.
type WorkloadRule[S ir.Object] struct {
	*ir.Source
	Object   S
	Selector model.Labels
}

// Labelled is a workload as selectors see it.
type Labelled interface {
	Label(key string) string
	Matches(selector model.Labels) bool
}

// Shape is the sorted keys of a selector. A namespace has few shapes, however many
// selectors. So the rules that select a workload are found by one lookup for each.
type Shape = model.List[string]

// ShapeOf returns a selector's shape.
func ShapeOf(selector model.Labels) Shape {
	var keys []string
	for key := range selector.All() {
		keys = append(keys, key)
	}
	return model.ListOf(keys...)
}

// SelectorKey writes the selector of a shape that has the given values. That of the empty shape is "".
func SelectorKey(keys Shape, value func(key string) string) string {
	var text []byte
	for key := range keys.All() {
		text = strconv.AppendQuote(strconv.AppendQuote(text, key), value(key))
	}
	return string(text)
}

// selection is a namespace and a SelectorKey.
type selection struct {
	namespace, selector string
}

// NamespaceRules holds one namespace's rules of one kind. It is immutable, so it is compared by pointer. Nil is empty.
type NamespaceRules[S ir.Object] struct {
	bySelector tree[[]WorkloadRule[S]] // the oldest first
	// shapes leaves out the empty one, and uses counts the selectors of each.
	shapes model.List[Shape]
	uses   map[Shape]int
	// All lists the rules, the oldest first.
	All func() []WorkloadRule[S]
}

func (n *NamespaceRules[S]) with(e edit, changed map[string][]WorkloadRule[S]) *NamespaceRules[S] {
	next := &NamespaceRules[S]{uses: map[Shape]int{}}
	if n != nil {
		next.bySelector, next.uses = n.bySelector, maps.Clone(n.uses)
	}
	for key, rules := range changed {
		keys, before := ShapeOf(rules[0].Selector), next.bySelector.get(key)
		rules = edited(e, before, rules)
		next.bySelector = next.bySelector.with(key, rules, len(rules) > 0)
		next.uses[keys] += min(len(rules), 1) - min(len(before), 1)
	}
	if next.bySelector.len() == 0 {
		return nil
	}
	maps.DeleteFunc(next.uses, func(keys Shape, count int) bool { return count == 0 || keys.Empty() })
	next.shapes = model.ListOf(slices.SortedFunc(maps.Keys(next.uses), func(a, b Shape) int {
		return slices.Compare(slices.Collect(a.All()), slices.Collect(b.All()))
	})...)
	next.All = sync.OnceValue(func() []WorkloadRule[S] {
		all := slices.Concat(slices.Collect(next.bySelector.under(""))...)
		slices.SortFunc(all, ByAge)
		return all
	})
	return next
}

// WithSelector returns the rules that have one SelectorKey, the oldest first.
func (n *NamespaceRules[S]) WithSelector(key string) []WorkloadRule[S] {
	if n == nil {
		return nil
	}
	return n.bySelector.get(key)
}

// SelectorShapes leaves out the empty one.
func (n *NamespaceRules[S]) SelectorShapes() (shapes model.List[Shape]) {
	if n == nil {
		return shapes
	}
	return n.shapes
}

// Equal implements Input.
func (n *NamespaceRules[S]) Equal(other Input) bool { return n == other.(*NamespaceRules[S]) }

// NamespaceWide returns the oldest rule without a selector, or the zero value.
func (n *NamespaceRules[S]) NamespaceWide() WorkloadRule[S] { return oldest(n.WithSelector("")) }

// Selecting returns the oldest rule whose selector chooses a workload, or the zero value.
func (n *NamespaceRules[S]) Selecting(workload Labelled) WorkloadRule[S] {
	return selecting(workload, n.SelectorShapes(), n.WithSelector)
}

func selecting[S ir.Object](workload Labelled, shapes model.List[Shape], withSelector func(key string) []WorkloadRule[S]) (best WorkloadRule[S]) {
	for shape := range shapes.All() {
		rule := oldest(withSelector(SelectorKey(shape, workload.Label)))
		// A label that is absent has the same key as one that is empty.
		if rule.Source != nil && workload.Matches(rule.Selector) && (best.Source == nil || ByAge(rule, best) < 0) {
			best = rule
		}
	}
	return best
}

func oldest[S ir.Object](rules []WorkloadRule[S]) (rule WorkloadRule[S]) {
	if len(rules) == 0 {
		return rule
	}
	return rules[0]
}

// selected is the Input of one selector: its rules, the oldest first. The empty selector's has the shapes of the others too.
type selected[S ir.Object] struct {
	rules  []WorkloadRule[S]
	shapes model.List[Shape]
}

func (n *NamespaceRules[S]) selected(key string) selected[S] {
	if key == "" {
		return selected[S]{n.WithSelector(key), n.SelectorShapes()}
	}
	return selected[S]{rules: n.WithSelector(key)}
}

// Equal implements Input.
func (s selected[S]) Equal(input Input) bool {
	other := input.(selected[S])
	return s.shapes == other.shapes && slices.EqualFunc(s.rules, other.rules, func(a, b WorkloadRule[S]) bool { return a.Source == b.Source })
}

// NamespaceIndex holds the rules of one kind in all namespaces. It is nil if there are none.
type NamespaceIndex[S ir.Object] struct {
	byNamespace tree[*NamespaceRules[S]]
}

// with applies the part of an edit that has specs of type S, and returns the selections whose rules changed.
func (x *NamespaceIndex[S]) with(e edit, selectorOf func(S) model.Labels) (*NamespaceIndex[S], []selection) {
	changed := map[string]map[string][]WorkloadRule[S]{}
	for _, object := range e.objects {
		if spec, ok := object.(S); ok {
			namespace, selector := object.Origin().Ref.Namespace, selectorOf(spec)
			if changed[namespace] == nil {
				changed[namespace] = map[string][]WorkloadRule[S]{}
			}
			key := SelectorKey(ShapeOf(selector), selector.Get)
			changed[namespace][key] = append(changed[namespace][key], WorkloadRule[S]{object.Origin(), spec, selector})
		}
	}
	var next NamespaceIndex[S]
	if x != nil {
		next = *x
	}
	var selections []selection
	for namespace, bySelector := range changed {
		rules := x.Of(namespace).with(e, bySelector)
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

// Of returns the rules of one namespace.
func (x *NamespaceIndex[S]) Of(namespace string) *NamespaceRules[S] {
	if x == nil {
		return nil
	}
	return x.byNamespace.get(namespace)
}

// Namespaces yields those that have a rule.
func (x *NamespaceIndex[S]) Namespaces() iter.Seq[string] {
	return func(yield func(string) bool) {
		if x == nil {
			return
		}
		for rules := range x.byNamespace.under("") {
			if !yield(rules.All()[0].Ref.Namespace) {
				return
			}
		}
	}
}

// Oldest yields the rule that counts for each selector.
func (n *NamespaceRules[S]) Oldest() iter.Seq[WorkloadRule[S]] {
	return func(yield func(WorkloadRule[S]) bool) {
		for same := range n.bySelector.under("") {
			if !yield(same[0]) {
				return
			}
		}
	}
}

// selectingClient returns a namespace's rules of one kind that select the client: first those
// without a selector, then the others by selector, and within each the oldest first.
func selectingClient[S ir.Object](r Resolver, kind KeyKind, namespace string) (rules []S) {
	add := func(selector string) model.List[Shape] {
		found := r.Catalog.Lookup(Key{kind, namespace, selector}).(selected[S])
		for _, rule := range found.rules {
			if r.Client.Matches(rule.Selector) {
				rules = append(rules, rule.Object)
			}
		}
		return found.shapes
	}
	for shape := range add("").All() {
		add(SelectorKey(shape, r.Client.Label))
	}
	return rules
}
