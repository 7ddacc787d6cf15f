package admin

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/report"
	"github.com/pilotd/pilotd/pilot/internal/version"
)

// behindAfter is far longer than a healthy client takes to answer.
const behindAfter = 2 * time.Second

func (o Options) status() report.Status {
	streams := o.XDS.Status()
	status := report.Status{
		Version: version.Tag(), Sources: o.Sources(), Streams: len(streams), Troubled: []report.Trouble{}, Findings: o.Findings.List(),
	}
	if err := o.Ready(); err != nil {
		status.NotReady = err.Error()
	}
	for _, stream := range streams {
		for _, typ := range slices.Sorted(maps.Keys(stream.Types)) {
			trouble := report.Trouble{Node: stream.NodeID, Address: stream.Address, Type: typ, Rejection: stream.Rejections[typ]}
			if since := stream.Types[typ].UnansweredSince; trouble.Rejection == "" && !since.IsZero() && time.Since(since) > behindAfter {
				trouble.BehindSeconds = time.Since(since).Seconds()
			}
			if trouble.Rejection != "" || trouble.BehindSeconds > 0 {
				status.Troubled = append(status.Troubled, trouble)
			}
		}
	}
	return status
}

func (o Options) explain(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	claimed, err := labels.ConvertSelectorToLabelsMap(query.Get("labels"))
	if err != nil {
		http.Error(w, "labels: "+err.Error(), http.StatusBadRequest)
		return
	}
	client := model.Client{
		Cluster: query.Get("cluster"), Namespace: query.Get("namespace"),
		Workload: model.Workload{Labels: model.NewLabels(claimed), Locality: model.ParseLocality(query.Get("locality"))},
	}
	// A pod may be written as kubectl or as istioctl does.
	client.Name = query.Get("pod")
	if namespace, name, ok := strings.Cut(client.Name, "/"); ok {
		client.Namespace, client.Name = namespace, name
	} else if pod := parseProxyID(client.Name); client.Namespace == "" && pod.Namespace != "" {
		client.Namespace, client.Name = pod.Namespace, pod.Name
	}
	client.Namespace = cmp.Or(client.Namespace, "default")
	explanation, err := o.Engine.Explain(strings.TrimLeft(strings.TrimPrefix(query.Get("target"), "xds:"), "/"), client)
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	writeJSON(w, explanation)
}

// serviceSummary is a row of the status page.
type serviceSummary struct {
	Host      string      `json:"host"`
	Namespace string      `json:"namespace"`
	Ports     []uint16    `json:"ports"`
	Groups    []zoneCount `json:"groups"`
}

// zoneCount counts the workloads of one shard in one zone.
type zoneCount struct {
	Shard    string `json:"shard"`
	Zone     string `json:"zone"`
	Ready    int    `json:"ready"`
	NotReady int    `json:"notReady,omitempty"`
}

func (o Options) services() []serviceSummary {
	all := []serviceSummary{}
	for key, shards := range o.Engine.Shards() {
		service := shards.Service()
		if service == nil {
			continue
		}
		summary := serviceSummary{Host: key.Host, Namespace: key.Namespace, Ports: []uint16{}, Groups: []zoneCount{}}
		for _, port := range service.Ports {
			summary.Ports = append(summary.Ports, port.Number)
		}
		for _, shard := range shards {
			summary.Groups = append(summary.Groups, countByZone(shard)...)
		}
		all = append(all, summary)
	}
	slices.SortFunc(all, func(a, b serviceSummary) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Namespace, b.Namespace))
	})
	return all
}

// countByZone counts a workload once, however many ports it serves.
func countByZone(shard model.KeyedShard) []zoneCount {
	type identity struct {
		model.Address
		name string
	}
	counts, seen := map[string]zoneCount{}, map[identity]bool{}
	for _, e := range shard.Endpoints {
		if seen[identity{e.Address, e.Workload.Name}] {
			continue
		}
		seen[identity{e.Address, e.Workload.Name}] = true
		zone := model.Locality{Region: e.Workload.Locality.Region, Zone: e.Workload.Locality.Zone}.String()
		count := counts[zone]
		if count.Shard, count.Zone = shard.Key.String(), zone; e.Health == model.Ready {
			count.Ready++
		} else {
			count.NotReady++
		}
		counts[zone] = count
	}
	return slices.SortedFunc(maps.Values(counts), func(a, b zoneCount) int { return cmp.Compare(a.Zone, b.Zone) })
}
