//go:build interop

package sidecar

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func (s *site) caStage() string {
	var secret corev1.Secret
	s.System.Get("Secret", "istio-ca-secret", &secret)
	return string(secret.Data["standby-role"])
}

func TestFleetRotatesItsRootAcrossTwoClusters(t *testing.T) {
	t.Parallel()
	east, west := installSite(t, "east"), installSite(t, "west")
	sites := map[*site]*site{east: west, west: east}
	east.pilotd = &pod{east.RunPilotd()}
	west.takeRootOf(east)
	west.pilotd = &pod{west.RunPilotd()}
	webs, rpcs, backends := map[*site]*pod{}, map[*site]*lab.Workload{}, map[*site]*lab.Backend{}
	for s, other := range sites {
		s.read(t, other)
		webs[s] = s.runWeb(t)
		// gRPC reads its files every tenth of this. The sidecars' certificates last a day, so only pilotd's word renews those.
		rpcs[s] = s.shop.StartWorkload(s.pilotd.Pilot(), lab.WorkloadOptions{Name: "rpc-" + s.name, ClusterID: s.name, TTL: 40 * time.Second, Labels: map[string]string{"app": "rpc", "security.istio.io/tlsMode": "istio"}})
		backends[s] = rpcs[s].Serve(lab.Port)
		s.shop.Deploy("rpc", backends[s])
	}
	oldRoot := east.shop.MeshRoot()

	// Only a new connection shows a certificate. A new channel needs pilotd too, so those wait while it is dead.
	var pilotdsUp sync.RWMutex
	calls := map[string]call{}
	for s, other := range sites {
		lasting := rpcs[s].Dial(s.shop.Target("rpc"))
		lasting.Expect(backends[east], backends[west])
		expectOf(t, 16, webs[s].tcp("web:9000"), answeredBy("web-east", "web-west"))
		calls[s.name+": sidecars on new connections"] = webs[s].tcp("web:9000")
		calls[s.name+": a sidecar to gRPC"] = webs[s].grpc("rpc:7070")
		calls[s.name+": gRPC on one channel"] = callOf(lasting)
		calls[s.name+": gRPC on new channels"] = func() outcome {
			time.Sleep(100 * time.Millisecond)
			pilotdsUp.RLock()
			defer pilotdsUp.RUnlock()
			fresh := rpcs[s].Dial(s.shop.Target("rpc"))
			defer fresh.Close()
			// A channel passes over a server whose handshake fails, so this goes on until the far one has answered.
			got := callOf(fresh)()
			for tries := 0; got.ok() && got.Pod != "rpc-"+other.name; tries++ {
				if time.Sleep(10 * time.Millisecond); tries == 1000 {
					return outcome{Err: fmt.Errorf("only %s answers", got.Pod)}
				}
				got = callOf(fresh)()
			}
			return got
		}
	}
	l := startLoad(t, calls)

	rotate := []string{
		"ca", "rotate", "--reconnectTime", "3s", "--kubeconfig", lab.JoinKubeconfigs(t, map[string]*lab.APIServer{"east": east.System.Cluster, "west": west.System.Cluster}),
		"--context", "east", "--context", "west", "--server", east.pilotd.forwardMonitoring(t) + "," + west.pilotd.forwardMonitoring(t),
	}
	for _, stage := range []struct{ until, role string }{{"trust-both", "next"}, {"sign-with-new", "previous"}, {"drop-old", ""}} {
		var command sync.WaitGroup
		command.Go(func() { mustRun(t, append(rotate, "--until", stage.until)...) })
		lab.Eventually(t, func() error {
			if role := west.caStage(); role != stage.role {
				return fmt.Errorf("the standby's role is %q, want %q", role, stage.role)
			}
			return nil
		})
		pilotdsUp.Lock()
		for s := range sites {
			s.pilotd.Signal("discovery", syscall.SIGKILL)
			s.pilotd.ExitCode("discovery")
		}
		for s := range sites {
			lab.Must(t, s.pilotd.Restart("discovery"))
			lab.Eventually(t, func() error { return answered([]outcome{callOf(rpcs[s].Dial(s.shop.Target("rpc")))()}) })
		}
		pilotdsUp.Unlock()
		if stage.until == "trust-both" {
			// No kubelet has refreshed a volume yet, so an agent could not check a pilotd that signed with the new root.
			result := lab.RunPilotd(t, append(rotate, "--timeout", "3s")...)
			if result.ExitCode != 1 || !strings.Contains(result.Stdout, "waiting for") || east.caStage() != "next" {
				t.Errorf("the rotation should wait at its first stage, and is at %q: %+v", east.caStage(), result)
			}
			for s := range sites {
				s.refreshRoots(t, webs[s], rpcs[s])
			}
		}
		if command.Wait(); t.Failed() {
			t.FailNow()
		}
	}
	l.await(10)
	l.stop()

	newRoot := east.shop.MeshRoot()
	if bytes.Contains(newRoot, oldRoot) || bytes.Count(newRoot, []byte("BEGIN")) != 1 || !bytes.Equal(newRoot, west.shop.MeshRoot()) {
		t.Errorf("both clusters should have one new root, and have\n%s\n%s", newRoot, west.shop.MeshRoot())
	}
	for s := range sites {
		held, err := os.ReadFile(filepath.Join(rpcs[s].CertDir, "root-cert.pem"))
		if lab.Must(t, err); !bytes.Equal(held, newRoot) {
			t.Errorf("the workload in %s still trusts\n%s", s.name, held)
		}
	}
	// The API server trusts the webhook under the new root, and a new pod joins the old ones.
	west.expectProxylessAnswers(t, "late", "web.shop.svc.cluster.local:7070", "web-east", "web-west")
}

func callOf(client *lab.Client) call {
	return func() (got outcome) {
		got.Pod, got.Err = client.Call()
		return got
	}
}
