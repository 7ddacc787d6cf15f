package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestDiscoverySelectorsAreFollowedLive(t *testing.T) {
	t.Parallel()
	in, out := lab.NewNamespace(t), lab.NewNamespace(t)
	label := func(ns *lab.Namespace, mesh string) {
		ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {mesh: %s}}}", ns.Name, mesh))
	}
	a, b, c := lab.StartBackend(t, "a"), lab.StartBackend(t, "b"), lab.StartBackend(t, "c")
	in.Deploy("echo", a)
	out.Deploy("echo", b)
	out.Apply("{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: rule-of-" + out.Name + "}, spec: {host: echo}}")
	out.Apply(guardRule("AuthorizationPolicy", "policy-of-"+out.Name, "selector: {matchLabels: {app: echo}}, action: DENY, rules: [{to: [{operation: {ports: ['1']}}]}]"))
	label(in, in.Name)
	mesh := filepath.Join(t.TempDir(), "mesh")
	selecting := "discoverySelectors: [{matchLabels: {mesh: " + in.Name + "}}]"
	saveFile(t, mesh, selecting)
	pilot := in.StartPilot("--meshConfig", mesh)
	staying := pilot.Dial(t, in.Target("echo"))
	staying.Expect(a)
	load := staying.StartLoad()
	expectUnread := func() {
		t.Helper()
		expectAbsent(t, pilot, "/debug/endpointShardz", out.Host("echo"))
		expectAbsent(t, pilot, "/debug/configz", "rule-of-"+out.Name)
		pilot.ExpectBody("/debug/configz", "policy-of-"+out.Name)
	}
	expectUnread()
	in.Apply(guardRule("PeerAuthentication", "of-nobody", "selector: {matchLabels: {app: nobody}}"))
	pilot.ExpectBody("/debug/findings", "of-nobody")
	expectAbsent(t, pilot, "/debug/findings", "policy-of-"+out.Name)

	label(out, in.Name)
	joining := pilot.Dial(t, out.Target("echo"))
	joining.Expect(b)
	pilot.ExpectBody("/debug/configz", "rule-of-"+out.Name)

	// Changes race with the namespace's coming and going, and none is lost or left behind.
	for _, backend := range []*lab.Backend{c, b, c, b, c} {
		label(out, "other")
		out.Deploy("echo", backend)
		label(out, in.Name)
	}
	joining.Expect(c)
	label(out, "other")
	joining.ExpectCode(codes.Unavailable)
	expectUnread()

	saveFile(t, mesh, "discoverySelectors: [{matchExpressions: [{key: mesh, operator: Is}]}]")
	pilot.ExpectBody("/debug/findings", "discoverySelectors[0]", "not a valid label selector operator")
	expectUnread()
	saveFile(t, mesh, "trustDomain: cluster.local")
	joining.Expect(c)
	saveFile(t, mesh, selecting)
	expectUnread()
	load.ExpectNoFailures()
}
