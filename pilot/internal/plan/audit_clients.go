package plan

import (
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// sample stands for all the clients that rules cannot tell from it.
// The namespace "" stands for those that no rule names.
type sample struct {
	namespace string
	labels    model.Labels
}

func (s sample) client() *model.Viewer {
	client := model.Client{Proxyless: true, Namespace: s.namespace, Workload: model.Workload{Labels: s.labels}}
	return client.View()
}

// samples returns a client of every sort that the plans tell apart, and one in each of the namespaces.
func samples(namespaces []string, plans ...Plan) []sample {
	all, seen := []sample{{}}, map[sample]bool{{}: true}
	add := func(s sample) {
		if !seen[s] && s.namespace != "*" && s.namespace != "." && s.namespace != "~" {
			all, seen[s] = append(all, s), true
		}
	}
	addNamespaces := func(owner string, others []string) {
		add(sample{namespace: owner})
		for _, namespace := range others {
			add(sample{namespace: namespace})
		}
	}
	addNamespaces("", namespaces)
	for _, p := range plans {
		mesh := p.mesh.config
		addNamespaces("", slices.Concat(mesh.GetDefaultServiceExportTo(), mesh.GetDefaultVirtualServiceExportTo(), mesh.GetDefaultDestinationRuleExportTo()))
		for _, service := range p.services {
			addNamespaces(service.Namespace, service.ExportTo)
		}
		for _, rule := range p.virtualServices {
			addNamespaces(rule.Ref.Namespace, rule.spec.GetExportTo())
		}
		for _, rule := range p.destinationRules {
			addNamespaces(rule.Ref.Namespace, rule.spec.GetExportTo())
			add(sample{rule.Ref.Namespace, model.NewLabels(rule.spec.GetWorkloadSelector().GetMatchLabels())})
		}
	}
	return all
}

// audience words which clients the samples in part stand for, out of all.
func audience(part, all []sample) string {
	if len(part) == len(all) {
		return "all clients"
	}
	// A part that has the unnamed namespaces is told by what it leaves out.
	inverted, listed := slices.Contains(part, sample{}), part
	if inverted {
		listed = slices.DeleteFunc(slices.Clone(all), func(s sample) bool { return slices.Contains(part, s) })
	}
	var names []string
	for _, s := range listed {
		if s.labels.Empty() {
			names = append(names, s.namespace)
		} else if !slices.Contains(listed, sample{namespace: s.namespace}) {
			names = append(names, s.namespace+" with "+s.labels.String())
		}
	}
	slices.Sort(names)
	if inverted {
		return "all clients but those in namespace " + some(names)
	}
	return "clients in namespace " + some(names)
}

func isWildcard(host string) bool { return strings.HasPrefix(host, "*") }
