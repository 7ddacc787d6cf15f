package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func countRequests(requests []*url.URL, part string) (count int) {
	for _, request := range requests {
		if strings.Contains(request.RequestURI(), part) {
			count++
		}
	}
	return count
}

func TestWatchesResumeAfterABreakAndA429(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	ns.Deploy("echo", a)
	front := ns.Cluster.StartFront(t)
	relay := lab.StartRelay(t, front.Addr)
	pilot := ns.NewPilot(relay.Addr)
	pilot.Start()
	client := pilot.Dial(t, ns.Target("echo"))
	client.Expect(a)
	expectGauge(t, pilot, 1, "pilotd_cluster_up")

	front.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/livez" {
			return false
		}
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		return true
	})
	before := len(front.Requests())
	relay.Cut()
	ns.Deploy("echo", b)
	relay.Restore()
	awaitPilotAnswer(t, pilot, "/readyz/kubernetes", http.StatusServiceUnavailable, "429")
	front.Intercept(nil)
	client.Expect(b)
	expectGauge(t, pilot, 1, "pilotd_cluster_up")
	// Other tests write so much that the server may have dropped the history of a busy kind.
	for _, kind := range []string{"nodes", "sidecars", "peerauthentications"} {
		if listings := countRequests(front.Requests()[before:], "/"+kind+"?limit=500"); listings > 0 {
			t.Errorf("%s were listed %d times", kind, listings)
		}
	}
}

func TestA404IsNotTakenForNoPolicies(t *testing.T) {
	t.Parallel()
	const group = "/apis/security.istio.io"
	for name, status := range map[string]func(path string) int{
		"discovery has the kind": func(path string) int {
			return map[bool]int{true: http.StatusNotFound}[strings.HasSuffix(path, "/authorizationpolicies")]
		},
		"discovery has only the group": func(path string) int {
			return map[bool]int{true: http.StatusNotFound}[strings.HasPrefix(path, group)]
		},
		"discovery is forbidden": func(path string) int {
			if strings.HasPrefix(path, group+"/") && strings.Count(path, "/") == 4 {
				return http.StatusNotFound
			}
			return map[string]int{"/apis": http.StatusForbidden, group: http.StatusForbidden}[path]
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := lab.NewNamespace(t)
			ns.Apply(guardRule("AuthorizationPolicy", "lock-"+ns.Name, ""))
			front := ns.Cluster.StartFront(t)
			front.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				code := status(r.URL.Path)
				if code != 0 {
					http.Error(w, http.StatusText(code), code)
				}
				return code != 0
			})
			pilot := ns.NewPilot(front.Addr)
			pilot.Launch()
			lab.Eventually(t, func() error {
				code, body := pilot.Get("/ready")
				if code == http.StatusOK {
					t.Fatal("pilotd is ready without the policies")
				}
				if !strings.Contains(body, "may still exist") {
					return fmt.Errorf("/ready gives no cause: %s", body)
				}
				return nil
			})
			front.Intercept(nil)
			pilot.WaitReady()
			pilot.ExpectBody("/debug/configz", "lock-"+ns.Name)
		})
	}
}

func TestUnlistableSecretsDelayReadinessOnlyUntilTheTimeout(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	p.putWest("")
	front := p.local.Cluster.StartFront(t)
	front.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		remoteSecrets := strings.Contains(r.URL.RawQuery, "multiCluster")
		if remoteSecrets {
			http.Error(w, "a secret cannot be decrypted", http.StatusInternalServerError)
		}
		return remoteSecrets
	})
	pilot := p.local.NewPilot(front.Addr, "--namespace", p.local.Name, "--clusterID", "east", "--remoteClusterTimeout", "300ms")
	pilot.Start()
	client := pilot.Dial(t, p.local.Target("echo"))
	client.Expect(p.near)
	pilot.ExpectBody("/debug/findings", "secrets in namespace "+p.local.Name, "500 Internal Server Error")
	front.Intercept(nil)
	client.Expect(p.near, p.far)
}
