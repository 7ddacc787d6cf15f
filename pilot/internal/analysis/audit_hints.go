package analysis

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// maxHintCandidates is how many names one audit compares with misspelt ones. Without a
// bound, the hints would cost the product of the mesh's size and its faults.
const maxHintCandidates = 20_000

// hints holds the "did you mean" of one audit.
type hints struct {
	ofHost     map[string]string
	candidates int
}

func newHints() hints { return hints{ofHost: map[string]string{}, candidates: maxHintCandidates} }

// sorted returns all of some names, or none if the audit cannot compare that many. A part would depend on their order.
func (h *hints) sorted(names iter.Seq[string]) []string {
	all := slices.Collect(h.affordable(names))
	if h.candidates < 0 {
		return nil
	}
	slices.Sort(all)
	return all
}

// affordable yields names for as long as the audit may still compare any.
func (h *hints) affordable(names iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range names {
			h.candidates--
			if h.candidates < 0 || !yield(name) {
				return
			}
		}
	}
}

// suggest words the nearest of some names, or returns "".
func (h *hints) suggest(name string, known iter.Seq[string]) string {
	return suggest.Hint(name, h.sorted(known))
}

// noService says that a host is undefined, and names the nearest that is.
func (a *auditor) noService(host string) string {
	hint, ok := a.hints.ofHost[host]
	if !ok {
		hint = a.nearestHost(host)
		a.hints.ofHost[host] = hint
	}
	return "there is no service " + host + hint
}

func (a *auditor) nearestHost(host string) string {
	if full := resolve.ExpandShortName(host, "", a.mesh.Domain); len(a.services.Of(full)) > 0 {
		return fmt.Sprintf(" (did you mean %q? a rule's host is expanded only if it has no dot)", full)
	}
	namespace := resolve.NamespaceOf(host)
	if namespace == "" {
		others := a.hints.sorted(a.services.Matching("*"))
		return suggest.Hint(host, slices.DeleteFunc(others, func(other string) bool { return resolve.NamespaceOf(other) != "" }))
	}
	// The suffix that they share would make any two names look near.
	neighbours := a.hints.sorted(a.services.Matching(a.hostsOf(namespace)))
	for i := range neighbours {
		neighbours[i], _, _ = strings.Cut(neighbours[i], ".")
	}
	name, _, _ := strings.Cut(host, ".")
	if hint := suggest.Hint(name, neighbours); hint != "" && !slices.Contains(neighbours, name) {
		return hint
	}
	for other := range a.hints.affordable(a.services.Matching("*.svc." + a.mesh.Domain)) {
		if strings.HasPrefix(other, name+".") {
			return fmt.Sprintf(" (did you mean %q?)", other)
		}
	}
	return ""
}

// noSubset says why a client lacks a subset.
func (a *auditor) noSubset(hostConfig resolve.HostConfig, name string) string {
	for rule := range hostConfig.BackendPolicies.All() {
		if rule.Object.SubsetsByName[name] != nil {
			return fmt.Sprintf("subset %q is defined by %s, which the client does not get", name, rule.Name())
		}
	}
	hint := a.hints.suggest(name, func(yield func(string) bool) {
		for rule := range hostConfig.BackendPolicies.All() {
			for _, subset := range rule.Object.Subsets {
				if !yield(subset.Name) {
					return
				}
			}
		}
	})
	return fmt.Sprintf("no DestinationRule defines subset %q of %s%s", name, hostConfig.Host, hint)
}

// noDelegate says that a delegate is undefined, and names the nearest that is.
func (a *auditor) noDelegate(name ir.ObjectName) string {
	hint := a.hints.suggest(name.String(), func(yield func(string) bool) {
		for delegate := range a.index.Delegates() {
			if !yield(delegate.ObjectName().String()) {
				return
			}
		}
	})
	return fmt.Sprintf("there is no VirtualService %.120q without hosts%s", name, hint)
}
