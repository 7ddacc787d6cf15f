package analysis

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// everywhere stands for all namespaces.
const everywhere = ""

// census finds the mesh's workloads by their labels. Each index is made when it is first needed.
type census struct {
	// complete is as in Live.Residents.
	complete    bool
	byNamespace map[string][]*Resident
	byValue     map[labelIn]map[string][]*Resident
	// accounts is by namespace.
	accounts map[string]map[string]bool
}

type labelIn struct{ namespace, key string }

func takeCensus(live Live) *census {
	all, complete := live.Residents()
	c := &census{complete: complete, byNamespace: map[string][]*Resident{}, byValue: map[labelIn]map[string][]*Resident{}, accounts: map[string]map[string]bool{}}
	// One replica stands for the others. Neither the choice nor the order may follow that of a map.
	standIns := map[Class]*Resident{}
	for i := range all {
		r := &all[i]
		if class := r.Class(); standIns[class] == nil || r.Name < standIns[class].Name {
			standIns[class] = r
		}
	}
	for _, r := range slices.SortedFunc(maps.Values(standIns), compareResidents) {
		c.byNamespace[r.Namespace] = append(c.byNamespace[r.Namespace], r)
		c.byNamespace[everywhere] = append(c.byNamespace[everywhere], r)
	}
	return c
}

func compareResidents(a, b *Resident) int {
	if order := cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Labels.String(), b.Labels.String()), cmp.Compare(a.ServiceAccount, b.ServiceAccount), cmp.Compare(a.Dataplane, b.Dataplane))
}

func (c *census) valuesOf(namespace, key string) map[string][]*Resident {
	values, known := c.byValue[labelIn{namespace, key}]
	if !known {
		values = map[string][]*Resident{}
		for _, r := range c.byNamespace[namespace] {
			if value, has := r.Labels.Lookup(key); has {
				values[value] = append(values[value], r)
			}
		}
		c.byValue[labelIn{namespace, key}] = values
	}
	return values
}

// selected yields the workloads of a namespace that a selector chooses. It looks only at those that have its rarest label.
func (c *census) selected(namespace string, selector model.Labels) iter.Seq[*Resident] {
	candidates := c.byNamespace[namespace]
	var own []string
	for key, value := range selector.All() {
		// A replica that another stands for may differ in these, so they rule nothing out.
		if model.IsTopologyLabel(key) {
			continue
		}
		own = append(own, key)
		if having := c.valuesOf(namespace, key)[value]; len(having) < len(candidates) {
			candidates = having
		}
	}
	return func(yield func(*Resident) bool) {
		for _, r := range candidates {
			differs := func(key string) bool { value, has := r.Labels.Lookup(key); return !has || value != selector.Get(key) }
			if !slices.ContainsFunc(own, differs) && !yield(r) {
				return
			}
		}
	}
}

// first returns a workload that a selector chooses and that passes a test, or nil.
func (c *census) first(namespace string, selector model.Labels, passes func(*Resident) bool) *Resident {
	for r := range c.selected(namespace, selector) {
		if passes(r) {
			return r
		}
	}
	return nil
}

func anyResident(*Resident) bool { return true }

// unselected says why a selector is known to choose no workload, or returns "".
func (c *census) unselected(namespace string, selector model.Labels, h *hints) string {
	if !c.complete || selector.Empty() || c.first(namespace, selector, anyResident) != nil {
		return ""
	}
	if namespace == everywhere {
		return fmt.Sprintf("no workload has the labels %.200s%s", selector, c.nearestValue(namespace, selector, h))
	}
	return fmt.Sprintf("no workload in namespace %s has the labels %.200s%s", namespace, selector, c.nearestValue(namespace, selector, h))
}

func (c *census) nearestValue(namespace string, selector model.Labels, h *hints) string {
	for key, value := range selector.All() {
		if values := c.valuesOf(namespace, key); len(values[value]) == 0 {
			return h.suggest(value, maps.Keys(values))
		}
	}
	return ""
}
