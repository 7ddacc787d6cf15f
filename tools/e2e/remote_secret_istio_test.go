package e2e

import (
	"fmt"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// The last step of the move from istiod: a remote secret of istioctl's is reissued, and then Istio's account goes.
func TestReissuedSecretOutlastsIstiosReader(t *testing.T) {
	t.Parallel()
	local, west := namespaceInBoth(t)
	const account = "istio-reader-service-account"
	west.Apply(fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}", account))
	local.Apply(printedSecret(t, runRemoteSecret(t, west, "--duration", "1h"), "warning: an istiod may read this cluster"))
	west.Delete("ServiceAccount", account)

	backend := lab.StartBackend(t, "west")
	west.Deploy("echo", backend)
	local.StartPilot("--namespace", local.Name).Dial(t, local.Target("echo")).Expect(backend)
}
