package config

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// observed is a store of WorkloadEntries, with every state that its observer saw.
type observed struct {
	*Store
	historyMu sync.Mutex
	states    []string
}

func newObserved() *observed {
	o := &observed{Store: NewStore(model.NewFindings(slog.New(slog.DiscardHandler)), "local")}
	objects := map[Key]string{}
	o.Observe(func(changes []Change) {
		for _, change := range changes {
			if change.New == nil {
				delete(objects, change.Old.Key())
			} else {
				objects[change.New.Key()] = change.New.Ref.Name + "=" + addressOf(change.New)
			}
		}
		o.historyMu.Lock()
		defer o.historyMu.Unlock()
		o.states = append(o.states, strings.Join(slices.Sorted(maps.Values(objects)), " "))
	})
	return o
}

func (o *observed) history() []string {
	o.historyMu.Lock()
	defer o.historyMu.Unlock()
	return slices.Clone(o.states)
}

func (o *observed) reports(text string) bool {
	return strings.Contains(fmt.Sprint(o.findings.List()), text)
}

func (o *observed) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := o.history(); !slices.Equal(got, want) {
		t.Fatalf("states are %q, want %q; findings: %v", got, want, o.findings.List())
	}
}

func (o *observed) list(cluster string, generation uint64, address string, revision int) {
	data := fmt.Appendf(nil, `{"metadata": {"resourceVersion": "%d"}, "status": {"observedGeneration": %[1]d}, "spec": {"address": %q}}`, revision, address)
	o.apply(WorkloadEntry.decodeUpdate(cluster, generation, kubeclient.Update[[]byte]{
		Complete: true, Objects: map[kubeclient.Key][]byte{{Namespace: "default", Name: "vm"}: data},
	}))
}

func TestStorePassesOnOnlyRealValidChanges(t *testing.T) {
	o := newObserved()
	o.list("local", 1, "::1", 1)
	o.list("local", 1, "::1", 2)
	o.list("local", 1, "not valid", 3)
	if !o.reports("spec.address") {
		t.Error("the refusal is not reported")
	}
	o.apply(WorkloadEntry.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Deleted: []kubeclient.Key{{Namespace: "default", Name: "vm"}}}))
	o.expect(t, "vm=::1", "")
	if o.reports("spec.address") {
		t.Error("the finding outlives its object")
	}
}

func TestSuccessorTakesOverACluster(t *testing.T) {
	o := newObserved()
	o.list("east", 1, "::1", 1)
	o.list("east", 2, "::2", 1)
	o.list("east", 1, "::3", 1)
	o.list("west", 3, "::4", 1)
	o.RemoveCluster("east")
	o.expect(t, "vm=::1", "vm=::2", "vm=::2 vm=::4", "vm=::4")
}

func TestFolderWinsOverTheCluster(t *testing.T) {
	o := newObserved()
	result := ParseFile("f.yaml", "local", []byte(workloadYAML("vm", "::2"))).Results[0]
	o.apply(update{results: map[Key][]*Result{keyOf(result.Ref): {&result}}})
	o.list("local", 1, "::1", 1)
	if !o.reports("in cluster local: the object is also defined at f.yaml:2") {
		t.Errorf("findings are %v", o.findings.List())
	}
	o.apply(update{complete: true})
	o.expect(t, "vm=::2", "vm=::1")
}
