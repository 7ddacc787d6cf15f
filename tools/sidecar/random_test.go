//go:build interop

package sidecar

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first of the random meshes")
	seeds     = flag.Uint64("seeds", 12, "how many random meshes to try")
)

// Each mesh replaces the one before on the same Envoy, which must take every step between them too.
func TestEnvoyAcceptsRandomConfig(t *testing.T) {
	alone(t)
	s := newScene(t)
	pods := s.start(podSpec{Name: "a"}, podSpec{Name: "on-demand", App: "a", Annotations: map[string]string{
		"proxy.istio.io/config": `{concurrency: 1, proxyStatsMatcher: {inclusionRegexps: [".*"]}, proxyMetadata: {ISTIO_META_ON_DEMAND: "true"}}`,
	}})
	stored := map[[2]string]bool{}
	t.Cleanup(func() {
		for object := range stored {
			s.Delete(object[0], object[1])
		}
	})
	var written, refused int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		var manifests []string
		for _, o := range (randomMesh{rand.New(rand.NewPCG(seed, 0))}).objects() {
			id := [2]string{o.kind, o.name}
			if stored[id] && o.kind == "Service" { // Its cluster IP cannot change.
				s.Delete(o.kind, o.name)
				delete(stored, id)
			}
			manifest := strings.ReplaceAll(o.manifest(), "$NS", s.Name)
			written++
			if err := s.TryApply(manifest); err != nil {
				refused++
				t.Logf("seed %d: %.300s", seed, err)
				continue
			}
			manifests, stored[id] = append(manifests, manifest), true
		}
		mesh.SyncServices(s.Namespace)
		s.istio("ServiceEntry", "marker", `{hosts: [seed-%d.$NS.test], resolution: STATIC, ports: [{number: 1, name: http, protocol: HTTP}], endpoints: [{address: 192.0.2.1}]}`, seed)
		stored[[2]string{"ServiceEntry", "marker"}] = true
		for _, p := range pods {
			lab.Eventually(t, func() error {
				if rejection.MatchString(p.Log(proxy)) {
					return nil
				}
				return p.settledOn(t, fmt.Sprintf("seed-%d.%s.test", seed, s.Name))
			})
			p.expectAllAccepted(t)
		}
		if t.Failed() {
			t.Fatalf("with -seed %d:\n%s", seed, strings.Join(manifests, "\n"))
		}
	}
	if refused*5 > written {
		t.Errorf("%d of %d objects were refused, so the test shows little", refused, written)
	}
}

var clusterName = regexp.MustCompile(`"((?:in|out)bound\|[^"]*)"`)

// settledOn wants the routes of a host, nothing that is still warming, and each cluster that a listener or a route leads to.
func (p *pod) settledOn(t *testing.T, host string) error {
	routes := p.admin(t, "/config_dump?resource=dynamic_route_configs")
	if !strings.Contains(routes, host) {
		return fmt.Errorf("no route to %s", host)
	}
	if warming := p.stat(t, `^(listener_manager.total_listeners_warming|cluster_manager.warming_clusters)$`); warming > 0 {
		return fmt.Errorf("%d listeners and clusters are warming", warming)
	}
	clusters, listeners := p.admin(t, "/config_dump?resource=dynamic_active_clusters&mask=cluster.name"), p.admin(t, "/config_dump?resource=dynamic_listeners&mask=active_state")
	for _, match := range clusterName.FindAllStringSubmatch(routes+listeners, -1) {
		if isTable := strings.Contains(routes, `"name": `+match[0]); !isTable && !strings.Contains(clusters, match[0]) {
			return fmt.Errorf("something leads to %s, which Envoy lacks", match[1])
		}
	}
	return nil
}
