package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func newRootCA(t *testing.T, name string) *pluggedCA {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	return newPluggedCA(t, name, key, nil, 1000*time.Hour)
}

func rootConfigMap(ns *lab.Namespace) (configMap corev1.ConfigMap) {
	ns.Get("ConfigMap", "istio-ca-root-cert", &configMap)
	return configMap
}

// putRoot writes the ConfigMap as someone other than pilotd, who keeps its annotations as istiod does.
func putRoot(ns *lab.Namespace, annotations, roots string) {
	ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert, annotations: {%s}}, data: {root-cert.pem: %q}}", annotations, roots))
}

// TestForeignRoots has a cluster of its own, since one of its pilotds replaces every root. Its parts run in order.
func TestForeignRoots(t *testing.T) {
	t.Parallel()
	cluster := lab.StartAPIServer(t)
	system, shop, old := cluster.Namespace(t, "istio-system"), cluster.Namespace(t, "shop"), cluster.Namespace(t, "old")
	foreign, passes := newRootCA(t, "foreign"), 0
	// expectKept waits for pilotd to fill a newer namespace, by when it has looked at the others.
	expectKept := func(when string, change func(), namespaces ...*lab.Namespace) {
		t.Helper()
		var before []corev1.ConfigMap
		for _, ns := range namespaces {
			before = append(before, rootConfigMap(ns))
		}
		change()
		passes++
		cluster.Namespace(t, fmt.Sprint("z", passes)).MeshRoot()
		for i, ns := range namespaces {
			if now := rootConfigMap(ns); now.ResourceVersion != before[i].ResourceVersion || !strings.Contains(now.Data["root-cert.pem"], string(foreign.certPEM)) {
				t.Errorf("%s, pilotd rewrote the root in %s", when, ns.Name)
			}
		}
	}

	putRoot(system, "", string(foreign.certPEM))
	putRoot(shop, "", "# The same certificate in other text\n"+string(foreign.certPEM))
	putRoot(old, "pilotd.io/control-plane: istio-system", string(newRootCA(t, "an earlier one of pilotd's").certPEM))
	pilot := system.NewPilot("")
	expectKept("with no CA Secret", pilot.Start, system, shop)
	own := old.MeshRoot()
	if string(own) != string(cluster.Namespace(t, "default").MeshRoot()) {
		t.Error("a root that pilotd wrote earlier was not brought up to date")
	}
	if _, err := system.Create("{apiVersion: v1, kind: Secret, metadata: {name: istio-ca-secret}}", nil); err != nil {
		t.Fatalf("pilotd put its root where istiod would load it: %v", err)
	}
	system.Delete("Secret", "istio-ca-secret")
	pilot.ExpectBody("/debug/findings", "istio-system, shop", "--replaceForeignRoots")

	taken := cluster.Namespace(t, "z1")
	putRoot(taken, "", string(foreign.certPEM))
	expectKept("after another CA took over a ConfigMap of pilotd's", func() {}, taken)
	expectKept("after a restart", func() { pilot.Stop(); pilot.Start() }, system, shop, taken)
	expectMeshRoot(t, cluster.Namespace(t, "after-restart"), own)

	putRoot(old, "", string(slices.Concat(own, foreign.certPEM)))
	expectKept("on the same root", func() {
		putCASecret(t, system, "cacerts", map[string][]byte{"ca-cert.pem": foreign.certPEM, "ca-key.pem": foreign.keyPEM})
		expectMeshRoot(t, cluster.Namespace(t, "default"), foreign.certPEM)
	}, system, shop, old, taken)
	lab.Eventually(t, func() error {
		if _, body := pilot.Get("/debug/findings"); strings.Contains(body, "istio-ca-root-cert") {
			return fmt.Errorf("every namespace trusts pilotd, but the findings are %s", body)
		}
		return nil
	})

	pilot.Stop()
	system.Delete("Secret", "cacerts")
	system.StartPilot("--replaceForeignRoots")
	for _, ns := range []*lab.Namespace{system, shop, old, taken} {
		expectMeshRoot(t, ns, own)
	}
}
