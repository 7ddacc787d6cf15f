//go:build interop

package sidecar

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// proxy is the sidecar's container.
const proxy = "istio-proxy"

// pod is a pod, and the place from which calls are made.
type pod struct{ *lab.RunningPod }

// page fetches a URL from inside the pod, and wants the status 200.
func (p *pod) page(t *testing.T, url string) string {
	t.Helper()
	got := p.get(url)()
	if got.Status != http.StatusOK {
		t.Fatalf("GET %s in %s: %s", url, p.Name, got)
	}
	return got.Text
}

// admin fetches a page from Envoy's admin port.
func (p *pod) admin(t *testing.T, path string) string {
	t.Helper()
	return p.page(t, "http://127.0.0.1:15000"+path)
}

// stats returns Envoy's counters and gauges whose names match a regular expression.
func (p *pod) stats(t *testing.T, pattern string) map[string]int {
	t.Helper()
	var page struct {
		Stats []struct {
			Name  string
			Value int
		}
	}
	lab.Must(t, json.Unmarshal([]byte(p.admin(t, "/stats?format=json&filter="+url.QueryEscape(pattern))), &page))
	values := map[string]int{}
	for _, stat := range page.Stats {
		if stat.Name != "" {
			values[stat.Name] = stat.Value
		}
	}
	return values
}

// stat sums stats, of which there must be one at least.
func (p *pod) stat(t *testing.T, pattern string) (sum int) {
	t.Helper()
	values := p.stats(t, pattern)
	if len(values) == 0 {
		t.Fatalf("the Envoy of %s has no statistic that matches %s", p.Name, pattern)
	}
	for _, value := range values {
		sum += value
	}
	return sum
}

// seen returns the requests that have reached the application, in order.
func (p *pod) seen() (requests []testapp.Reply) {
	for line := range strings.Lines(p.Log("app")) {
		var reply testapp.Reply
		if json.Unmarshal([]byte(line), &reply) == nil {
			requests = append(requests, reply)
		}
	}
	return requests
}

var rejection = regexp.MustCompile(`.*(config for \S+ rejected|initial fetch timed out for \S+ClusterLoadAssignment).*`)

// expectAllAccepted reads the log too, since a statistic goes with its cluster or route table.
func (p *pod) expectAllAccepted(t *testing.T) {
	t.Helper()
	if !slices.ContainsFunc(slices.Concat(p.Spec.InitContainers, p.Spec.Containers), func(c corev1.Container) bool { return c.Name == proxy && strings.Contains(c.Image, "envoy") }) {
		return
	}
	if line := rejection.FindString(p.Log(proxy)); line != "" {
		t.Errorf("the Envoy of %s logged: %s", p.Name, line)
	}
	if p.Running(proxy) && p.stat(t, `update_rejected$`) > 0 {
		t.Errorf("the Envoy of %s has rejected updates:\n%s", p.Name, p.admin(t, "/stats?usedonly&filter=update_rejected"))
	}
}
