//go:build interop

// Package sidecar runs pods from the injector's real output, each in its own network namespace with
// real capture rules and a real Envoy, and shows what sidecars and gateways do by real requests.
// "make test-sidecar" runs it, and then again with -ipv6only, where there is no IPv4.
//
//	func TestEcho(t *testing.T) {
//		t.Parallel()
//		s := newScene(t)
//		s.service("web")
//		pods := s.start(podSpec{Name: "client"}, podSpec{Name: "web-1", App: "web"}, podSpec{Name: "web-2", App: "web", Unmeshed: true})
//		expect(t, pods[0].get("http://web/"), answeredBy("web-1", "web-2"))
//	}
//
// All tests share one API server and one pilotd, which runs as the chart's pod. Each has a namespace of its own
// (scene_test.go) with pods of package testapp (pod_test.go), from inside which it makes calls (calls_test.go) and
// judges them (expect_test.go). A test fails if one of its Envoys has rejected an update.
//
// As in any mesh, a sidecar sees every namespace. So put $NS in a ServiceEntry's hosts, and export one that takes
// a whole port only to ".". Only a test that is not parallel may change the MeshConfig or restart pilotd (mesh_test.go).
package sidecar

import (
	"flag"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) {
	ipv6Only := flag.Bool("ipv6only", false, "run where there is no IPv4")
	flag.Parse()
	family := lab.IPv4
	if *ipv6Only {
		family = lab.IPv6
	}
	lab.MainWithUsers(suite{m}, family)
}

type suite struct{ tests *testing.M }

// Run runs the tests while the shared mesh lasts.
func (s suite) Run() (code int) {
	passed := lab.RunTool(func(t lab.T) {
		mesh = startMesh(t)
		code = s.tests.Run()
		if code != 0 {
			log := mesh.pilotd.Log("discovery")
			t.Logf("the end of pilotd's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	if !passed {
		return 1
	}
	return code
}
