//go:build interop

package sidecar

import (
	"regexp"
	"syscall"
	"testing"
)

// A pod whose object is gone stands in for a VM with a sidecar.
func TestVMWithASidecarRegistersItself(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.peerAuthentication("STRICT")
	s.istio("WorkloadGroup", "ledger", "{metadata: {labels: {app: ledger}}, template: {}, probe: {periodSeconds: 1, httpGet: {path: /healthz, port: 8080}}}")
	member := map[string]string{"proxy.istio.io/config": "{concurrency: 1, proxyMetadata: {ISTIO_META_AUTO_REGISTER_GROUP: ledger}}"}
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "vm1", App: "ledger", Annotations: member}, podSpec{Name: "vm2", App: "ledger", Annotations: member})
	client, leaving := pods[0], pods[2]
	for _, vm := range pods[1:] {
		s.Delete("Pod", vm.Name)
	}
	// Unlike s.service, this writes no EndpointSlices.
	s.Apply("{apiVersion: v1, kind: Service, metadata: {name: ledger}, spec: {selector: {app: ledger}, ports: " + servicePorts + "}}")
	get := client.get("http://ledger/")
	expect(t, get, answeredBy("vm1", "vm2"), calledBy(client))

	l := startLoad(t, map[string]call{"HTTP": get})
	leaving.Signal(proxy, syscall.SIGTERM)
	client.awaitClustersWithout(t, `\|\|ledger\.`+s.Name+`\..*::\[?`+regexp.QuoteMeta(leaving.IP.String())+`\]?:\d+::health_flags::healthy`)
	leaving.ExitCode(proxy)
	expect(t, get, answeredBy("vm1"))
	l.await(10)
}
