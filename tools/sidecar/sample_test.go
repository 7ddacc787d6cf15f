//go:build interop

package sidecar

import (
	"strings"
	"testing"
)

// The sample's namespace is STRICT, and its pods set no user.
func TestTheSample(t *testing.T) {
	t.Parallel()
	shop := mesh.System.Cluster.Namespace(t, mesh.ApplySample("sidecar/web.yaml").Name)
	server := &pod{mesh.RunWorkload(shop, "Deployment", "web")}
	t.Cleanup(func() { server.expectAllAccepted(t) })
	mesh.SyncServices(shop)
	if out, want := mesh.RunWorkload(shop, "Job", "call-sidecar").Wait("call"), "web answered to spiffe://cluster.local/ns/shop/sa/default"; !strings.Contains(out, want) {
		t.Errorf("the Job printed %q, want %q", out, want)
	}
}
