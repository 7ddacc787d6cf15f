//go:build interop

package sidecar

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// rollout is a sidecar pod and a proxyless one, started together, which keep calling the Services of both.
type rollout struct {
	web, rpc *pod
	// calls is by Service, and then by caller.
	calls map[string]map[string]call
	load  *load
}

// labelAndRollOut gives the namespace shop to a revision, and starts pods there that must dial the given Service.
func labelAndRollOut(t *testing.T, s site, revision, service string) *rollout {
	t.Helper()
	s.shop.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio.io/rev: " + revision + "}}}")
	dialsService := func(p corev1.Pod) error {
		want := "--server=" + service + ".istio-system.svc:15012"
		if !slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == proxy && slices.Contains(c.Args, want) }) {
			return fmt.Errorf("the pod %s has no agent with %s: %+v", p.Name, want, p.Spec.InitContainers)
		}
		return nil
	}
	// The API server chooses webhooks by its cache of namespaces, which learns of the label a little later.
	lab.Eventually(t, func() error {
		var trial corev1.Pod
		if _, err := s.shop.Create(`{apiVersion: v1, kind: Pod, metadata: {name: trial, annotations: {inject.istio.io/templates: grpc-agent}},
			spec: {serviceAccountName: default, containers: [{name: app, image: smoke}]}}`, &trial); err != nil {
			return err
		}
		s.shop.Delete("Pod", trial.Name)
		return dialsService(trial)
	})
	r := &rollout{
		web:   s.run(t, "web", "sidecar", webContainer()),
		rpc:   s.run(t, "rpc", "grpc-agent", corev1.Container{Image: "smoke", Args: []string{"serve", ":7070", "rpc-" + s.name}}),
		calls: map[string]map[string]call{},
	}
	lab.Must(t, dialsService(r.web.Pod))
	lab.Must(t, dialsService(r.rpc.Pod))
	all := map[string]call{}
	for _, host := range []string{"web", "rpc"} {
		channel, err := r.web.channel(host + ":7070")
		lab.Must(t, err)
		t.Cleanup(func() { channel.Close() })
		client := r.rpc.DialXDS(s.shop.Target(host))
		r.calls[host] = map[string]call{
			r.web.Name + " to " + host: grpcOn(channel),
			r.rpc.Name + " to " + host: func() outcome {
				name, err := client.Call()
				return outcome{Reply: testapp.Reply{Pod: name}, Err: err}
			},
		}
		maps.Copy(all, r.calls[host])
	}
	all[r.web.Name+" to web in HTTP"] = r.web.send(http.MethodPost, "http://web/", "body")
	r.load = startLoad(t, all)
	return r
}

// expectOnly waits until the pods of these rollouts all answer each other, and no others do.
func expectOnly(t *testing.T, rollouts ...*rollout) {
	t.Helper()
	pods := map[string][]string{}
	for _, r := range rollouts {
		pods["web"], pods["rpc"] = append(pods["web"], r.web.Name), append(pods["rpc"], r.rpc.Name)
	}
	for _, r := range rollouts {
		for host, calls := range r.calls {
			for _, c := range calls {
				expectOf(t, 16, c, answeredBy(pods[host]...))
			}
		}
		r.load.await(3)
	}
}

var aboutTheRelease = regexp.MustCompile("Lease|WebhookConfiguration|ConfigMap|MeshConfig|Secret")

func TestANamespaceMovesBetweenRevisions(t *testing.T) {
	t.Parallel()
	release := lab.StartRelease(t)
	maps.Copy(release.Images, mesh.Images)
	const values = "--set=shutdownDrainSeconds=0"
	release.Helm("install", "pilotd", lab.Chart(t), values)
	first := &pod{release.RunPilotd()}
	shop := release.ApplySample()
	shop.Apply(webService)
	shop.Apply("{apiVersion: v1, kind: Service, metadata: {name: rpc}, spec: {selector: {app: rpc}, ports: [{name: grpc, port: 7070}]}}")
	// By this header, a sidecar shows whose config it has.
	for _, revision := range []string{"pilotd", "next"} {
		shop.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %[1]s, labels: {istio.io/rev: %[1]s}},
			spec: {hosts: [web], http: [{match: [{port: 80}], route: [{destination: {host: web}}], headers: {request: {set: {x-revision: %[1]s}}}},
			{route: [{destination: {host: web}}]}]}}`, revision))
	}
	before := labelAndRollOut(t, site{Release: release, shop: shop, name: "before"}, "pilotd", "pilotd")
	defer before.load.stop() // The test's context ends before its cleanups run, and would cancel a call.

	release.Helm("install", "next", lab.Chart(t), values, "--set=revision=next,revisionedNames=true",
		`--set-json={"extraVolumes": [{"name": "certs", "emptyDir": {}}], "extraVolumeMounts": [{"name": "certs", "mountPath": "/certs"}]}`)
	second := &pod{release.RunWorkload(release.System, "Deployment", "istiod-pilotd-next")}
	moved := labelAndRollOut(t, site{Release: release, shop: shop, name: "moved"}, "next", "pilotd-next")
	defer moved.load.stop()
	expectOnly(t, before, moved)

	back := labelAndRollOut(t, site{Release: release, shop: shop, name: "back"}, "pilotd", "pilotd")
	defer back.load.stop()
	expectOnly(t, before, moved, back)
	for r, revision := range map[*rollout]string{before: "pilotd", moved: "next", back: "pilotd"} {
		expect(t, r.web.get("http://web/"), sawHeader("x-revision", revision), calledBy(r.web))
	}
	for _, pilotd := range []*pod{first, second} {
		var status struct{ Replicas []struct{ Name string } }
		lab.Must(t, json.Unmarshal([]byte(pilotd.page(t, "http://localhost:15014/debug/status")), &status))
		if len(status.Replicas) != 1 {
			t.Errorf("%s takes %v for its replicas", pilotd.Name, status.Replicas)
		}
		if findings := pilotd.page(t, "http://localhost:15014/debug/findings"); aboutTheRelease.MatchString(findings) {
			t.Errorf("%s finds fault with its release: %s", pilotd.Name, findings)
		}
		lab.Eventually(t, func() error {
			if !strings.Contains(pilotd.Log("discovery"), "this replica writes Findings") {
				return fmt.Errorf("%s has no Lease of its own for Findings", pilotd.Name)
			}
			return nil
		})
	}
	// It warns if it cannot read the trust domain from the release's ConfigMap.
	printed, err := second.Exec("discovery", "/usr/local/bin/pilotd", "issue-cert", "-n", "shop", "--serviceAccount", "vm", "-o", "/certs/vm")
	if err != nil || strings.Contains(printed, "warning") {
		t.Errorf("issue-cert in %s: %v: %s", second.Name, err, printed)
	}

	moved.load.stop()
	moved.web.BeginDeletion()
	moved.rpc.BeginDeletion()
	expectOnly(t, before, back)
	release.Helm("uninstall", "next")
	second.Signal("discovery", syscall.SIGKILL)
	// The first release has lost nothing that it needs to inject, sign and serve.
	last := (&site{Release: release, shop: shop, name: "last"}).run(t, "rpc", "grpc-agent", corev1.Container{Image: "smoke", Args: []string{"serve", ":7070", "rpc-last"}})
	for _, c := range before.calls["rpc"] {
		expectOf(t, 16, c, answeredBy(before.rpc.Name, back.rpc.Name, last.Name))
	}
}
