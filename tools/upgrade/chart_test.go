//go:build upgrade

package upgrade

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// member is an injected pod that serves the Service echo, and keeps calling it.
type member struct {
	*lab.RunningPod
	client *lab.Client
	load   *lab.Load
}

// shop is the sample's namespace, under STRICT mutual TLS.
type shop struct {
	*lab.Namespace
	t       *testing.T
	release *lab.Release
}

// start runs a member, whose agent must be of the given version.
func (s shop) start(name, version string) *member {
	s.t.Helper()
	p := s.release.CreatePod(s.Namespace, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "echo", "pod": name}, Annotations: map[string]string{
			"inject.istio.io/templates": "grpc-agent", "proxy.istio.io/config": "{proxyMetadata: {SECRET_TTL: 60s}}",
		}},
		Spec: corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{FSGroup: new(int64(65532))}, Containers: []corev1.Container{{
			Name: "echo", Image: "smoke", Args: []string{"serve", ":7070", name},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(7070)}}},
		}}},
	})
	if agents := p.Spec.InitContainers; len(agents) != 1 || agents[0].Image != "pilotd:"+version {
		s.t.Fatalf("%s should have the agent of %s, and has %+v", name, version, agents)
	}
	lab.Must(s.t, p.Start())
	m := &member{RunningPod: p, client: p.DialXDS(s.Target("echo"))}
	lab.Eventually(s.t, func() error {
		_, err := m.client.Call()
		return err
	})
	m.load = m.client.StartLoad()
	return m
}

// expectOnly waits until these members all answer each other, and no others do.
func expectOnly(members ...*member) {
	var backends []*lab.Backend
	for _, m := range members {
		backends = append(backends, &lab.Backend{Name: m.Name})
	}
	for _, m := range members {
		m.client.Expect(backends...)
		m.load.Await(10)
	}
}

// retire deletes a member once the others no longer call it, which stands for an application's preStop sleep.
func (s shop) retire(m *member, others ...*member) {
	s.t.Helper()
	m.BeginDeletion()
	expectOnly(others...)
	s.endLoad(m)
	m.client.Close()
	lab.Must(s.t, m.Delete())
}

func (s shop) endLoad(m *member) {
	s.t.Helper()
	m.load.ExpectNoFailures()
	calls, failed := m.load.Stop()
	s.t.Logf("%s made %d calls, of which %d failed", m.Name, calls, failed)
}

// routeTo sends calls with the header "to" to one pod. Each step uses another, so that config is seen to arrive.
func (s shop) routeTo(target *member, callers ...*member) {
	s.t.Helper()
	s.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: echo},
		spec: {host: echo, subsets: [{name: chosen, labels: {pod: %s}}]}}`, target.Name))
	s.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: echo}, spec: {hosts: [echo], http: [
		{match: [{headers: {to: {exact: %s}}}], route: [{destination: {host: echo, subset: chosen}}]}, {route: [{destination: {host: echo}}]}]}}`, target.Name))
	for _, m := range callers {
		m.client.WithHeaders("to", target.Name).Expect(&lab.Backend{Name: target.Name})
	}
}

func (s shop) certificate(m *member) *x509.Certificate {
	s.t.Helper()
	chain, err := cert.CertsFromFile(filepath.Join(m.Volume("istio-data"), "cert-chain.pem"))
	lab.Must(s.t, err)
	return chain[0]
}

// expectRenewal waits until a member serves, on a new connection, another certificate than the one that it held.
func (s shop) expectRenewal(m *member, held *x509.Certificate) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		if s.certificate(m).Equal(held) {
			return fmt.Errorf("the agent of %s has not renewed its certificate", m.Name)
		}
		return nil
	})
	lab.Eventually(s.t, func() error {
		client := m.DialXDS(s.Target("echo"))
		defer client.Close()
		for range 20 {
			var server peer.Peer
			name, err := client.Call(grpc.Peer(&server))
			if err != nil {
				return err
			}
			info, secure := server.AuthInfo.(credentials.TLSInfo)
			if !secure {
				s.t.Fatalf("%s answered in plaintext", name)
			}
			if name == m.Name && info.State.PeerCertificates[0].NotAfter.After(held.NotAfter) {
				return nil
			}
		}
		return errors.New(m.Name + " does not serve its new certificate")
	})
}

// objectsOf returns KIND/NAME for each object of the installed release.
func objectsOf(t *testing.T, release *lab.Release) (ids []string) {
	t.Helper()
	for document := range strings.SplitSeq(release.Helm("get", "manifest", "pilotd"), "\n---\n") {
		var object metav1.PartialObjectMetadata
		lab.Must(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind != "" {
			ids = append(ids, object.Kind+"/"+object.Name)
		}
	}
	return ids
}

func TestAnUpgradeLosesNoCall(t *testing.T) {
	t.Parallel()
	release := lab.StartRelease(t)
	// The kubelet knows an image by its name alone, and a container keeps the program that it started with.
	release.Images["pilotd"] = released(t, "pilotd")
	release.Helm("install", "pilotd", released(t, "pilotd-0.0.0-released.tgz"), "--set=clusterID=east,shutdownDrainSeconds=2")
	oldPilotd := release.RunPilotd()
	s := shop{release.ApplySample(), t, release}
	a, b := s.start("old-a", releasedVersion), s.start("old-b", releasedVersion)
	expectOnly(a, b)
	s.routeTo(a, a, b)
	var oldCA, newCA corev1.Secret
	release.System.Get("Secret", "istio-ca-secret", &oldCA)
	oldRoot, oldObjects := s.MeshRoot(), objectsOf(t, release)

	// This way of upgrading brings none of the new chart's defaults.
	release.Helm("upgrade", "pilotd", lab.Chart(t), "--reuse-values", "--dry-run=server")
	release.Helm("upgrade", "pilotd", lab.Chart(t), "--reset-then-reuse-values")
	newObjects := objectsOf(t, release)
	if lost := slices.DeleteFunc(oldObjects, func(id string) bool { return slices.Contains(newObjects, id) }); len(lost) > 0 {
		t.Errorf("the upgrade has dropped or renamed %q", lost)
	}
	// Until its replacement is ready, the old replica works with the new ConfigMap, roles and webhooks.
	oldPilotd.RefreshConfigMaps()
	c := s.start("old-c", releasedVersion)
	expectOnly(a, b, c)

	release.Images["pilotd"] = lab.Pilotd()
	newPilotd := release.RunPilotd()
	lab.Must(t, oldPilotd.Delete())

	held := map[*member]*x509.Certificate{a: s.certificate(a), b: s.certificate(b), c: s.certificate(c)}
	s.routeTo(b, a, b, c)
	newA := s.start("new-a", newVersion)
	expectOnly(a, b, c, newA)
	for m, certificate := range held {
		s.expectRenewal(m, certificate)
	}
	s.routeTo(newA, a, b, c, newA)

	s.retire(a, b, c, newA)
	newB := s.start("new-b", newVersion)
	s.retire(b, c, newA, newB)
	s.retire(c, newA, newB)
	s.endLoad(newA)
	s.endLoad(newB)

	release.System.Get("Secret", "istio-ca-secret", &newCA)
	if !maps.EqualFunc(oldCA.Data, newCA.Data, bytes.Equal) {
		t.Error("the CA's Secret has changed")
	}
	trusted, err := os.ReadFile(filepath.Join(newB.Volume("istio-data"), "root-cert.pem"))
	lab.Must(t, err)
	if published := s.MeshRoot(); !bytes.Equal(published, oldRoot) || !bytes.Equal(trusted, oldRoot) {
		t.Errorf("the root was\n%s\nNow this is published:\n%s\nand a new pod trusts:\n%s", oldRoot, published, trusted)
	}
	if rejected := newPilotd.Pilot().Metric("pilot_total_xds_rejects"); rejected > 0 {
		t.Errorf("clients have rejected %v responses", rejected)
	}
}
