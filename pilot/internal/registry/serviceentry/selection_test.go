package serviceentry

import (
	"fmt"
	"log/slog"
	"net/netip"
	"testing"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// listing has ServiceEntries that each select one WorkloadEntry and one pod, all in one namespace.
type listing struct {
	services, entries []config.Change
	pods              map[model.PodKey]*model.Pod
}

func newListing(size int) listing {
	l := listing{pods: map[model.PodKey]*model.Pod{}}
	for i := range size {
		name := fmt.Sprint("n", i)
		labels := map[string]string{"app": name, "team": "all"}
		ip := func(kind byte) netip.Addr { return netip.AddrFrom4([4]byte{10, kind, byte(i >> 8), byte(i)}) }
		ref := func(kind string) model.ObjectRef {
			return model.ObjectRef{Kind: kind, Namespace: "default", Name: name}
		}
		l.services = append(l.services, config.Change{New: &config.Object{Ref: ref("ServiceEntry"), Spec: &networking.ServiceEntry{
			Hosts: []string{name + ".test"}, Ports: []*networking.ServicePort{{Number: 1}},
			Resolution: networking.ServiceEntry_STATIC, WorkloadSelector: &networking.WorkloadSelector{Labels: labels},
		}}})
		l.entries = append(l.entries, config.Change{New: &config.Object{
			Ref: ref("WorkloadEntry"), Spec: &networking.WorkloadEntry{Address: ip(0).String(), Labels: labels},
		}})
		l.pods[model.PodKey{Namespace: "default", Name: name}] = &model.Pod{
			Address: model.Address{IP: ip(1)}, Workload: &model.Workload{Name: name, Labels: model.NewLabels(labels)},
		}
	}
	return l
}

func (l listing) load() *world {
	w := &world{shards: index[string, model.ServiceKey, *model.Shard]{}}
	w.Registry = New(Options{Shards: w, Pods: &model.PodIndex{}, Findings: model.NewFindings(slog.New(slog.DiscardHandler))})
	w.ApplyConfig(l.services)
	w.ApplyConfig(l.entries)
	w.options.Pods.UpdatePods(model.PodUpdate{Pods: l.pods})
	return w
}

func TestALongListingSelectsAsAShortOne(t *testing.T) {
	for _, size := range []int{fewSearches - 1, fewSearches, manyMarks + 1} {
		shards := newListing(size).load().shards["External/"]
		for i := range size {
			name := fmt.Sprint("n", i)
			if got := shards[serviceKey(name+".test", "default")].Endpoints; len(got) != 2 || got[0].Workload.Name != name || got[1].Workload.Name != name {
				t.Errorf("of %d services, %s has %v", size, name, got)
			}
		}
	}
}

func BenchmarkSelectingListing(b *testing.B) {
	for _, size := range []int{500, 5000} {
		l := newListing(size)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				l.load()
			}
		})
	}
}
