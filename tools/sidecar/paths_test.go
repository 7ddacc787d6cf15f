//go:build interop

package sidecar

import (
	"slices"
	"testing"
)

// It changes the MeshConfig, and so runs alone.
func TestPathNormalization(t *testing.T) {
	s := newScene(t)
	s.service("web")
	s.policy(t, "admin", "action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]")
	caller := s.start(podSpec{Name: "caller", Unmeshed: true}, podSpec{Name: "web"})[0]
	// Each mode sees through one more of these.
	disguises := []string{"/admin", "/shop/../admin", "//admin", "/%2Fadmin"}
	for i, mode := range []string{"NONE", "BASE", "MERGE_SLASHES", "DECODE_AND_MERGE_SLASHES"} {
		t.Run(mode, func(t *testing.T) {
			setMeshConfig(t, "pathNormalization: {normalization: "+mode+"}")
			var v verdicts
			for _, path := range disguises[:i+1] {
				v.fail = append(v.fail, caller.get("http://web"+path))
			}
			for _, path := range slices.Concat(disguises[i+1:], []string{"/shop"}) {
				v.pass = append(v.pass, caller.get("http://web"+path))
			}
			v.await(t, denied)
		})
	}
}
