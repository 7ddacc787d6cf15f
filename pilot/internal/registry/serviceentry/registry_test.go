package serviceentry

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// world is a registry together with all that it has published.
type world struct {
	*Registry
	t       *testing.T
	objects map[config.Key]*config.Object
	shards  index[string, model.ServiceKey, *model.Shard]
	sent    int
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, objects: map[config.Key]*config.Object{}, shards: index[string, model.ServiceKey, *model.Shard]{}}
	w.Registry = New(Options{Shards: w, Pods: &model.PodIndex{}, Findings: model.NewFindings(slog.New(slog.DiscardHandler))})
	return w
}

func (w *world) UpdateShards(update model.ShardUpdate) {
	for key, shard := range update.Shards {
		w.sent++
		if shard == nil {
			w.shards.drop(update.Key.String(), key)
		} else {
			w.shards.put(update.Key.String(), key, shard)
		}
	}
}

// set writes an object in namespace default. An empty spec deletes it.
func (w *world) set(cluster, kind, name, spec string) {
	key := config.Key{Cluster: cluster, Kind: kind, Namespace: "default", Name: name}
	change := config.Change{Old: w.objects[key]}
	if spec != "" {
		text := fmt.Appendf(nil, "apiVersion: networking.istio.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}", kind, name, spec)
		result := config.ParseFile(cluster+".yaml", cluster, text).Results[0]
		change.New = result.Object
		if change.New == nil {
			w.t.Fatal(result.Findings)
		}
	}
	w.objects[key] = change.New
	if change != (config.Change{}) {
		w.ApplyConfig([]config.Change{change})
	}
}

func app(name string) model.Labels { return model.NewLabels(map[string]string{"app": name}) }

// setPod writes an unready pod. An empty label deletes it.
func (w *world) setPod(cluster, label string) {
	var pod *model.Pod
	if label != "" {
		address, _ := parseAddress("10.1.0.1")
		pod = &model.Pod{Address: address, Health: model.Unready, Workload: &model.Workload{Labels: app(label)}}
	}
	w.options.Pods.UpdatePods(model.PodUpdate{Cluster: cluster, Pods: map[model.PodKey]*model.Pod{{Namespace: "default", Name: "pod"}: pod}})
}

// setService lists a cluster's Services: one that selects label, or none if that is empty.
func (w *world) setService(cluster, label string) {
	key, shards := serviceKey("k.test", "default"), map[model.ServiceKey]*model.Shard{}
	if label != "" {
		shards[key] = &model.Shard{Service: &model.Service{ServiceKey: key, Selector: app(label), Ports: []model.Port{
			{Number: 1, Name: "grpc", TargetNumber: 11}, {Number: 2, TargetNumber: 12}, {Number: 3, TargetName: "grpc"}, {Number: 4, TargetName: "absent"},
		}}}
	}
	w.UpdateServices(model.ShardUpdate{Key: model.ShardKey{Provider: model.Kubernetes, Cluster: cluster}, Shards: shards, Complete: true})
}

func (w *world) expect(want ...string) {
	w.t.Helper()
	var got []string
	for source, shards := range w.shards {
		for key, shard := range shards {
			for _, e := range shard.Endpoints {
				address := e.Hostname
				if address == "" {
					address = e.IP.String()
				}
				got = append(got, fmt.Sprintf("%s %s:%d %s:%d %s", source, key.Host, e.ServicePort, address, e.Port, e.Health))
			}
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Error(diff)
	}
}

func (w *world) expectFindings(want ...string) {
	w.t.Helper()
	got := w.options.Findings.List()
	if len(got) != len(want) || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(fmt.Sprint(got), text) }) {
		w.t.Errorf("findings are %v, want %q", got, want)
	}
}

const grpcPort = "ports: [{name: grpc, number: 70, targetPort: 71}], "

func TestStaticEntryHoldsOnlyDialableIPs(t *testing.T) {
	w := newWorld(t)
	w.set("a", "ServiceEntry", "e", grpcPort+`hosts: [A.test., "*.test"], resolution: STATIC, endpoints: [
  {address: "::ffff:10.0.0.1"}, {address: 10.0.0.2, ports: {grpc: 72}}, {address: vm.test}, {address: "unix:///s"}, {address: 0.0.0.0}]`)
	w.set("a", "ServiceEntry", "none", grpcPort+"hosts: [b.test]")
	w.expect("External/a *.test:70 10.0.0.1:71 ready", "External/a *.test:70 10.0.0.2:72 ready",
		"External/a a.test:70 10.0.0.1:71 ready", "External/a a.test:70 10.0.0.2:72 ready")
	w.expectFindings("wildcard", "but a.test takes only IP", "but *.test takes only IP", "endpoints[3].address", "endpoints[4].address", "resolution NONE")
}

func TestEntriesForOneHostMerge(t *testing.T) {
	w := newWorld(t)
	w.set("a", "ServiceEntry", "second", "hosts: [a.test], resolution: STATIC, ports: [{number: 9}], endpoints: [{address: 10.0.0.1}]")
	w.set("a", "ServiceEntry", "first", grpcPort+"hosts: [a.test, b.test], resolution: DNS, exportTo: [.]")
	w.expect("External/a a.test:70 a.test:71 ready", "External/a a.test:9 10.0.0.1:9 ready", "External/a b.test:70 b.test:71 ready")
	w.expectFindings("second: spec.resolution", "second: spec.exportTo")
	if s := w.shards["External/a"][serviceKey("a.test", "default")].Service; s.Resolution != model.DNS || len(s.Ports) != 2 || s.ExportTo.Includes("default", "other") {
		t.Errorf("service is %+v", s)
	}
}

func TestEntrySelectsWorkloadsAndPods(t *testing.T) {
	w := newWorld(t)
	w.set("a", "ServiceEntry", "e", grpcPort+"hosts: [a.test], resolution: STATIC, workloadSelector: {labels: {app: x}}")
	w.set("b", "WorkloadEntry", "vm", "address: 10.0.0.1, weight: 3, network: net, serviceAccount: sa, labels: {app: x, istio-locality: r.z}")
	w.setPod("c", "x")
	w.setPod("d", "other")
	w.expect("External/b a.test:70 10.0.0.1:71 ready", "External/c a.test:70 10.1.0.1:71 unready")
	shard := w.shards["External/b"][serviceKey("a.test", "default")]
	got := *shard.Endpoints[0].Workload
	want := model.Workload{Name: "vm", Labels: got.Labels, ServiceAccount: "sa", Network: "net", Weight: 3, Locality: model.Locality{Region: "r", Zone: "z"}}
	if got != want || shard.Service != nil || w.sent != 3 {
		t.Errorf("workload %+v, service %v, %d shards sent", got, shard.Service, w.sent)
	}
	w.set("b", "WorkloadEntry", "vm", "")
	w.set("a", "ServiceEntry", "e", grpcPort+"hosts: [a.test], resolution: STATIC, workloadSelector: {}")
	w.expect("External/c a.test:70 10.1.0.1:71 unready", "External/d a.test:70 10.1.0.1:71 unready")
	w.expectFindings("no labels")
}

func TestServiceSelectsWorkloadEntries(t *testing.T) {
	w := newWorld(t)
	w.setService("a", "x")
	w.set("b", "WorkloadEntry", "vm", "address: 10.0.0.1, labels: {app: x}, ports: {grpc: 17070}")
	w.expect("External/b k.test:1 10.0.0.1:17070 ready", "External/b k.test:2 10.0.0.1:12 ready", "External/b k.test:3 10.0.0.1:17070 ready")
	w.expectFindings(`no port "absent"`)
	w.setService("a", "")
	w.expect()
	w.expectFindings()
}
