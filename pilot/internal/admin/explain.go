package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/replica"
)

// explain asks the other replicas about a client that is not connected to this one, since only its streams tell what it has rejected.
func (o Options) explain(w http.ResponseWriter, r *http.Request) {
	explanation, err := o.ownExplanation(r.URL.Query())
	if errors.Is(err, errBadQuestion) {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if r.URL.Query().Get("pod") != "" && !explanation.Client.Connected {
		var silent []string
		othersOf(o, r, func(answer replica.Answer, theirs report.Explanation) {
			switch {
			case errors.Is(answer.Err, replica.ErrNotFound):
			case answer.Err != nil:
				silent = append(silent, cmp.Or(answer.Name, answer.Address))
			case standing(theirs) > standing(explanation):
				explanation, err = theirs, nil
			}
		})
		if len(silent) > 0 && err != nil {
			err = fmt.Errorf("%w, unless to a replica that does not answer: %s", err, strings.Join(silent, ", "))
		} else if len(silent) > 0 && !explanation.Client.Connected {
			explanation.Verdict.Assume("the client is not connected to a replica that does not answer: " + strings.Join(silent, ", "))
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	writeJSON(w, explanation)
}

// standing is higher for the replica that knows more. One that has not synced gives no verdict.
func standing(explanation report.Explanation) int {
	switch {
	case explanation.Client.Connected:
		return 2
	case explanation.Verdict.Outcome != "":
		return 1
	default:
		return 0
	}
}

var errBadQuestion = errors.New("bad question")

func (o Options) ownExplanation(query url.Values) (report.Explanation, error) {
	client, err := clientIn(query)
	if err != nil {
		return report.Explanation{}, fmt.Errorf("%w: %w", errBadQuestion, err)
	}
	call, err := callIn(query)
	if err != nil {
		return report.Explanation{}, fmt.Errorf("%w: %w", errBadQuestion, err)
	}
	explanation, err := o.Engine.Explain(call, client)
	for _, source := range o.Sources() {
		if !source.Up {
			explanation.Verdict.AssumeOfSource(source.Name)
		}
	}
	return explanation, err
}

func clientIn(query url.Values) (model.Proxy, error) {
	claimed, err := labels.ConvertSelectorToLabelsMap(query.Get("labels"))
	if err != nil {
		return model.Proxy{}, fmt.Errorf("labels: %w", err)
	}
	client := model.Proxy{
		Cluster: query.Get("cluster"), Namespace: query.Get("namespace"), IsSidecar: query.Get("sidecar") == "true",
		Workload: model.Workload{
			Name: query.Get("pod"), Labels: model.NewLabels(claimed), Locality: model.ParseLocality(query.Get("locality")), ServiceAccount: query.Get("serviceAccount"),
		},
	}
	// A pod may be written as kubectl or as istioctl does.
	if namespace, name, ok := strings.Cut(client.Name, "/"); ok {
		client.Namespace, client.Name = namespace, name
	} else if pod := model.ParsePodKey(client.Name); client.Namespace == "" && pod.Namespace != "" {
		client.Namespace, client.Name = pod.Namespace, pod.Name
	}
	client.Namespace = cmp.Or(client.Namespace, "default")
	return client, nil
}

func callIn(query url.Values) (analysis.Call, error) {
	call := analysis.Call{
		Target: listenerName(query.Get("target")), Path: query.Get("path"), Method: strings.ToUpper(query.Get("method")),
		Gateway: query.Get("gateway"), Headers: map[string]string{},
	}
	if call.Path != "" && !strings.HasPrefix(call.Path, "/") { // gRPC's tools write a method without it.
		call.Path = "/" + call.Path
	}
	for _, header := range slices.DeleteFunc(query["header"], func(header string) bool { return header == "" }) {
		name, value, ok := strings.Cut(header, ":")
		if name = strings.ToLower(strings.TrimSpace(name)); !ok || !ir.IsHeaderName(name) {
			return call, errors.New("write a header as NAME: VALUE")
		}
		call.Headers[name] = strings.TrimPrefix(call.Headers[name]+","+strings.TrimSpace(value), ",")
	}
	return call, nil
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
