package analysis

import (
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// sample stands for all the clients that rules cannot tell from it.
// The namespace "" stands for those that no rule names.
type sample struct {
	namespace string
	labels    model.Labels
}

// client sees the services that need a sidecar too. Their own Findings say that others do not.
func (s sample) client() *model.TrackedProxy {
	client := model.Proxy{Proxyless: true, IsSidecar: true, Namespace: s.namespace, Workload: model.Workload{Labels: s.labels}}
	return client.Track()
}

// maxSamples bounds the sorts of client that the rules for one host pattern add. Each
// is tried on every host that the pattern covers, so more would cost their product.
const maxSamples = 64

// sampleSet keeps samples in the order of their coming.
type sampleSet struct {
	all  []sample
	seen map[sample]bool
}

func (set *sampleSet) add(samples ...sample) {
	for _, s := range samples {
		if set.seen == nil {
			set.seen = map[sample]bool{}
		}
		if !set.seen[s] && s.namespace != "*" && s.namespace != "." && s.namespace != "~" {
			set.all, set.seen[s] = append(set.all, s), true
		}
	}
}

func (set *sampleSet) addNamespaces(owner string, others []string) {
	set.add(sample{namespace: owner})
	for _, namespace := range others[:min(len(others), maxSamples)] {
		set.add(sample{namespace: namespace})
	}
}

// samples returns a client of every sort that the host configs tell apart, and one in each of the namespaces.
func (a *auditor) samples(namespaces []string, hostConfigs ...resolve.HostConfig) []sample {
	var set sampleSet
	set.addNamespaces("", namespaces)
	for _, hostConfig := range hostConfigs {
		mesh := hostConfig.Mesh.Config
		set.addNamespaces("", slices.Concat(mesh.ServiceExportTo, mesh.RouteExportTo, mesh.BackendExportTo))
		for _, service := range hostConfig.Services {
			set.addNamespaces(service.Namespace, service.ExportTo)
		}
		for _, rules := range hostConfig.RouteSets {
			set.add(samplesOf(a, rules, func(set *sampleSet, rule resolve.RouteSet) {
				set.addNamespaces(rule.Ref.Namespace, rule.Object.ExportTo)
			})...)
		}
		for _, rules := range hostConfig.BackendPolicies {
			set.add(samplesOf(a, rules, func(set *sampleSet, rule resolve.BackendPolicy) {
				set.addNamespaces(rule.Ref.Namespace, rule.Object.ExportTo)
				set.add(ownSample(rule))
			})...)
		}
	}
	return set.all
}

// ownSample is a client that a rule is made for.
func ownSample(rule resolve.BackendPolicy) sample {
	return sample{rule.Ref.Namespace, rule.Object.Selector.Get()}
}

// sampledRules names a RuleSet of either kind.
type sampledRules struct {
	oldest  *ir.Source
	pattern string
}

// samplesOf goes through a set of rules once in an audit.
func samplesOf[S comparable](a *auditor, rules *resolve.PatternRules[S], add func(*sampleSet, resolve.HostRule[S])) []sample {
	key := sampledRules{rules.Rules[0].Source, rules.Rules[0].Pattern}
	if a.sampled[key] == nil {
		var set sampleSet
		for _, rule := range rules.Rules {
			add(&set, rule)
			if len(set.all) >= maxSamples {
				break
			}
		}
		a.sampled[key] = set.all
	}
	return a.sampled[key]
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
		return "all clients but those in namespace " + joinFirstFew(names)
	}
	return "clients in namespace " + joinFirstFew(names)
}

func isWildcard(host string) bool { return strings.HasPrefix(host, "*") }
