package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (o Options) explain(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	claimed, err := labels.ConvertSelectorToLabelsMap(query.Get("labels"))
	if err != nil {
		http.Error(w, "labels: "+err.Error(), http.StatusBadRequest)
		return
	}
	client := model.Proxy{
		Cluster: query.Get("cluster"), Namespace: query.Get("namespace"), IsSidecar: query.Get("sidecar") == "true",
		Workload: model.Workload{Labels: model.NewLabels(claimed), Locality: model.ParseLocality(query.Get("locality"))},
	}
	// A pod may be written as kubectl or as istioctl does.
	client.Name = query.Get("pod")
	if namespace, name, ok := strings.Cut(client.Name, "/"); ok {
		client.Namespace, client.Name = namespace, name
	} else if pod := model.ParsePodKey(client.Name); client.Namespace == "" && pod.Namespace != "" {
		client.Namespace, client.Name = pod.Namespace, pod.Name
	}
	client.Namespace = cmp.Or(client.Namespace, "default")
	var explanation report.Explanation
	if target, _ := url.Parse(query.Get("target")); target != nil && analysis.IsVisit(target) {
		visit := analysis.Visit{URL: target, Method: query.Get("method"), Gateway: query.Get("gateway"), Headers: map[string]string{}}
		for _, header := range query["header"] {
			name, value, _ := strings.Cut(header, ":")
			visit.Headers[strings.ToLower(name)] = strings.TrimSpace(value)
		}
		explanation, err = o.Engine.ExplainVisit(visit, client)
	} else {
		explanation, err = o.Engine.Explain(listenerName(query.Get("target")), client)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	writeJSON(w, explanation)
}

// listenerName drops a target's scheme and authority. The authority only chooses a control plane.
func listenerName(target string) string {
	if rest, ok := strings.CutPrefix(target, "xds://"); ok {
		if _, name, ok := strings.Cut(rest, "/"); ok {
			return name
		}
	}
	return strings.TrimLeft(strings.TrimPrefix(target, "xds:"), "/")
}
