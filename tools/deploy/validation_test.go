package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func route(name, metadata, rule string) string {
	return fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %[1]s, %s},
		spec: {hosts: [%[1]s.example], http: [{%[3]s}]}}`, name, metadata, rule)
}

// badRoute passes the CRD's own schema.
const badRoute = `match: [{uri: {regex: "("}}], route: [{destination: {host: echo}}]`

// testValidation needs the canary sample.
func testValidation(t *testing.T, shop *lab.Namespace) {
	lab.Eventually(t, func() error {
		return refusal(shop, route("bad", "", badRoute), "denied the request: spec.http[0].match[0].uri.regex")
	})
	for name, tc := range map[string]struct{ rule, warning string }{
		"sound":  {"route: [{destination: {host: echo, subset: v1}}]", ""},
		"cors":   {"corsPolicy: {maxAge: 1s}, route: [{destination: {host: echo}}]", "VirtualService shop/cors: spec.http[0].corsPolicy"},
		"subset": {"route: [{destination: {host: echo, subset: v3}}]", "v3"},
		"host":   {"route: [{destination: {host: ecko}}]", "did you mean"},
	} {
		warnings, err := shop.Create(route(name, "", tc.rule), nil)
		lab.Must(t, err)
		if want := min(len(tc.warning), 1); len(warnings) != want || !strings.Contains(strings.Join(warnings, ""), tc.warning) {
			t.Errorf("%s: got the warnings %q, want %d with %q", name, warnings, want, tc.warning)
		}
	}

	// An invalid object from before the webhook can change in all but its spec.
	system := shop.Cluster.Namespace(t, "istio-system")
	system.Delete("ValidatingWebhookConfiguration", "pilotd-istio-system")
	lab.Eventually(t, func() error { return shop.TryApply(route("old", "finalizers: [example.com/hold]", badRoute)) })
	manifest, err := lab.RenderChart(t, "istio-system", "--show-only=templates/validation.yaml", "--set=validation.failurePolicy=Fail")
	lab.Must(t, err)
	system.Apply(manifest)
	expectValidation(t, shop)
	shop.Apply(route("old", "", badRoute))
	if err := shop.TryApply(route("old", "", "name: renamed, "+badRoute)); err == nil {
		t.Error("an invalid spec was replaced by another")
	}
}

// expectValidation waits until the API server reaches and trusts the validating webhook.
func expectValidation(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	unnamed := strings.Replace(route("bad", "", badRoute), "name: bad", "generateName: bad-", 1)
	lab.Eventually(t, func() error { return refusal(ns, unnamed, "denied the request") })
}

func testNewRoot(t *testing.T, system *lab.Namespace) {
	dir := t.TempDir()
	lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", dir).Stop()
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		lab.Must(t, err)
		return data
	}
	root := read("ca-cert.pem")
	system.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: cacerts}, stringData: {ca-cert.pem: %q, root-cert.pem: %[1]q, ca-key.pem: %q}}", root, read("ca-key.pem")))
	for _, kind := range webhookKinds {
		lab.Eventually(t, func() error { return trusts(system, kind, root) })
	}
	expectValidation(t, system)
}

var webhookKinds = []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}

// trusts checks that each webhook of the chart's configuration of that kind has the root as its caBundle.
func trusts(system *lab.Namespace, kind string, root []byte) error {
	var config struct {
		Webhooks []struct{ ClientConfig struct{ CABundle []byte } }
	}
	system.Get(kind, "pilotd-istio-system", &config)
	for _, hook := range config.Webhooks {
		if string(hook.ClientConfig.CABundle) != string(root) {
			return fmt.Errorf("%s trusts %q", kind, hook.ClientConfig.CABundle)
		}
	}
	return nil
}

func TestAReadyReplicaIsTrusted(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t, "--set=crds.install=false")
	// The watches that keep the bundles current never start, so they cannot win the race with the probe.
	front := release.System.Cluster.StartFront(t)
	front.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		held := strings.HasSuffix(r.URL.Path, "webhookconfigurations")
		if held {
			<-r.Context().Done()
		}
		return held
	})
	release.APIAddr = lab.StartRelayAt(t, strings.Replace(release.APIAddr, ":443", ":6443", 1), front.Addr).Addr
	release.RunPilotd()
	for _, kind := range webhookKinds {
		lab.Must(t, trusts(release.System, kind, release.System.MeshRoot()))
	}
}
