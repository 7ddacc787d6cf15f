package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestMeshConfigIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"":            "the defaults are in force",
		"# nothing\n": "the defaults are in force",
		"{}":          "",
		`defaultConfig: {discoveryAddress: "istiod.istio-system.svc:15012"}
extensionProviders:
- {name: log, envoyFileAccessLog: {logFormat: {labels: {path: "%REQ(:PATH)%", nested: {n: [1, true]}}}}}
- {name: authz, envoyExtAuthzHttp: {service: a.b, port: 80}}
`: "",
		"rootNamespce: x":                                                     `m.yaml:1: MeshConfig: rootNamespce: unknown field (did you mean "rootNamespace"?)`,
		"kind: ConfigMap\ndata: {}":                                           "own fields at the top level",
		"discoverySelectors: [{}]":                                            "",
		"caCertificates: [{pem: junk}]":                                       "caCertificates[0].pem",
		"caCertificates: [{spiffeBundleUrl: 'https://a.example'}]":            "these roots are not trusted",
		"serviceSettings:\n- hosts: [a*]":                                     "m.yaml:2: MeshConfig: serviceSettings[0].hosts[0]",
		"localityLbSetting:\n  distribute: [{from: a/*, to: {b: 60, c: 60}}]": "add up to 120",
		"localityLbSetting: {failover: [{from: a/z, to: b}]}":                 "two different regions",
	} {
		if got := allFindings(ParseMeshConfig("m.yaml", "c", []byte(text))); !strings.Contains(got, want) || want == "" && strings.Contains(got, "m.yaml") {
			t.Errorf("%s\ngives %s, want %q", text, got, want)
		}
	}
}

func TestMeshConfigIsWatched(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	findings := model.NewFindings(log)
	store, path := NewStore(findings, "local"), filepath.Join(t.TempDir(), "mesh")
	var root atomic.Pointer[string]
	store.Observe(func(changes []Change) { root.Store(new(changes[0].New.Spec.(*meshv1.MeshConfig).GetRootNamespace())) })
	await := func(wantRoot string, wantFindings int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); *root.Load() != wantRoot || len(findings.List()) != wantFindings; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("root is %q with findings %v, want %q with %d", *root.Load(), findings.List(), wantRoot, wantFindings)
			}
		}
	}

	if err := WatchMeshConfig(t.Context(), path, store, findings, log); err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Errorf("a missing file: %v", err)
	}
	write(t, path, "rootNamespace: [a]")
	if err := WatchMeshConfig(t.Context(), path, store, findings, log); err == nil || !strings.Contains(err.Error(), "mesh:1") {
		t.Errorf("an invalid file: %v", err)
	}
	write(t, path, "rootNamespace: a")
	must(t, WatchMeshConfig(t.Context(), path, store, findings, log))
	await("a", 0)
	write(t, path, "rootNamespace: [")
	await("a", 1)
	write(t, path, "rootNamespace: b")
	await("b", 0)
	must(t, os.Remove(path))
	await("b", 1)
}

func TestMeshNetworksAreValidated(t *testing.T) {
	for text, want := range map[string]string{
		"networks: {}": "",
		"\ufeffnetworks:\r\n  a: {endpoints: [{fromRegistry: east}, {fromCidr: '2001:db8::/64'}], gateways: [{address: a.example, port: 15443}]}\r\n": "",
		"networks: {a: {endpoints: [{fromCidr: 10.0.0.0}]}}":                                       "networks.a.endpoints[0]",
		"networks: {a: {endpoints: [{fromRegistry: c}]}, b: {endpoints: [{fromRegistry: c}]}}":     `in the network "a" too`,
		"networks: {a: {gateways: [{address: a.example}]}}":                                        "expected a port",
		"networks: {a: {gateways: [{registryServiceName: door, port: 1}]}}":                        "whole host name",
		"networks: {a: {gateways: [{registryServiceName: door.mesh.svc.cluster.local, port: 1}]}}": "no fromRegistry",
		"netwroks: {}": `did you mean "networks"`,
	} {
		if got := allFindings(parseMeshNetworks("n.yaml", "c", []byte(text))); !strings.Contains(got, want) || want == "" && strings.Contains(got, "n.yaml") {
			t.Errorf("%s\ngives %s, want %q", text, got, want)
		}
	}
}
