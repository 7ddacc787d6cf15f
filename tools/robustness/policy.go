package main

import (
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// The servers that enforce policies have a namespace and a port of their own.
const guarded, guardedPort = "vault", lab.Port + 1

// A policy of version N lets a call through only if a header of its own holds N or alwaysKey.
const alwaysKey, neverKey = "always", "never"

// policy is one of two that a call must both pass: one is in a file, and one in the local cluster.
type policy struct {
	header string
	// version is the newest that has been written, or is being.
	version atomic.Int64
}

func keyOf(version int64) string { return strconv.FormatInt(version, 10) }

// next returns the manifest of a new version, as an allow list or as a DENY of all else.
func (p *policy) next(name string, allowList bool) string {
	action, match := "DENY", "notValues"
	if allowList {
		action, match = "ALLOW", "values"
	}
	return fmt.Sprintf(`apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: %s, namespace: %s}
spec: {action: %s, rules: [{when: [{key: "request.headers[%s]", %s: [%q, %q]}]}]}
`, name, guarded, action, p.header, match, alwaysKey, keyOf(p.version.Add(1)))
}

// editFilePolicy may also change the policy's name and action, in the same write.
func (m *mesh) editFilePolicy() {
	m.policyFile.save(m.filePolicy.next(fmt.Sprint("filed-", m.random.IntN(2)), m.random.IntN(2) == 0))
}

// editClusterPolicy edits the object, or makes another and then deletes it. A second allow list would widen the file's.
func (m *mesh) editClusterPolicy() {
	old := m.clusterPolicyName
	m.clusterPolicyName = fmt.Sprint("applied-", m.random.IntN(2))
	m.vault.Apply(m.clusterPolicy.next(m.clusterPolicyName, false))
	if old != "" && old != m.clusterPolicyName {
		m.vault.Delete("AuthorizationPolicy", old)
	}
}
