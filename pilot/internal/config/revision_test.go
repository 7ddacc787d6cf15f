package config

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestConfigIsLiveOnlyForItsRevision(t *testing.T) {
	o := newObserved()
	for _, labels := range []string{``, `"istio.io/rev": "canary"`, `"istio.io/rev": "default"`, `"istio.io/rev": ""`} {
		data := fmt.Appendf(nil, `{"metadata": {"labels": {%s}}, "spec": {"address": "::1"}}`, labels)
		o.apply(WorkloadEntry.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Objects: map[kubeclient.Key][]byte{{Name: "vm"}: data}}))
	}
	o.expect(t, "vm=::1", "", "vm=::1", "")
	if len(o.findings.List()) > 0 {
		t.Errorf("findings are %v", o.findings.List())
	}

	// Not even the fallback of another revision's faulty policy counts.
	canary := spoil(spoil(denyYAML, "metadata:", "metadata:\n  labels: {istio.io/rev: canary}"), "rules", "ruls")
	store := startOn(t, func() { write(t, "a.yaml", canary) })
	awaitStore(t, store, "", `it is for revision "canary"`)
	write(t, "a.yaml", denyYAML)
	awaitStore(t, store, "deny", "")
	write(t, "a.yaml", canary)
	awaitStore(t, store, "", `it is for revision "canary"`)
}

func TestAClustersPolicyOfAnotherRevisionIsNotIgnoredInSilence(t *testing.T) {
	for revision, live := range map[string]bool{"pilotd": true, "canary": false} {
		o := NewStore(model.NewFindings(slog.New(slog.DiscardHandler)), "local")
		data := fmt.Appendf(nil, `{"metadata": {"labels": {"istio.io/rev": %q}}, "spec": {}}`, revision)
		o.apply(AuthorizationPolicy.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Objects: map[kubeclient.Key][]byte{{Namespace: "shop", Name: "a"}: data}}))
		if warned := strings.Contains(fmt.Sprint(o.findings.List()), "the object is ignored"); (len(o.Objects()) == 1) != live || warned == live {
			t.Errorf("%s: in force are %v, and findings are %v", revision, o.Objects(), o.findings.List())
		}
	}
}
