package config

import (
	"fmt"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

func TestConfigIsLiveOnlyForItsRevision(t *testing.T) {
	o := newObserved()
	for _, labels := range []string{``, `"istio.io/rev": "canary"`, `"istio.io/rev": "default"`, `"istio.io/rev": ""`} {
		data := fmt.Appendf(nil, `{"metadata": {"labels": {%s}}, "spec": {"address": "::1"}}`, labels)
		o.apply(WorkloadEntry.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Objects: map[kubeclient.Key][]byte{{Name: "vm"}: data}}))
	}
	if o.expect(t, "vm=::1", "", "vm=::1", ""); len(o.findings.List()) > 0 {
		t.Errorf("findings are %v", o.findings.List())
	}

	// Not even the stand-in of another revision's faulty policy counts.
	canary := spoil(spoil(denyYAML, "metadata:", "metadata:\n  labels: {istio.io/rev: canary}"), "rules", "ruls")
	store := startOn(t, func() { write(t, "a.yaml", canary) })
	awaitStore(t, store, "", `it is for revision "canary"`)
	write(t, "a.yaml", denyYAML)
	awaitStore(t, store, "deny", "")
	write(t, "a.yaml", canary)
	awaitStore(t, store, "", `it is for revision "canary"`)
}
