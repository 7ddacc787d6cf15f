package check

import "testing"

func gatewayObject(kind, spec string) string {
	return "\n---\n{apiVersion: gateway.networking.k8s.io/v1, kind: " + kind + ", metadata: {name: edge, namespace: shop}, spec: " + spec + "}\n"
}

const aliased = `
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: bank}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {type: ExternalName, externalName: db.bank.svc.cluster.local}}`

func TestAnExternalNameOpensNoOtherNamespace(t *testing.T) {
	routed := aliased + gatewayObject("Gateway", "{gatewayClassName: pilotd, listeners: [{name: http, port: 80, protocol: HTTP}]}") +
		gatewayObject("HTTPRoute", "{parentRefs: [{name: edge}], rules: [{backendRefs: [{name: db, port: 80}]}]}")
	expect(t, routed, "error…backendRefs[0]: no ReferenceGrant")
	expect(t, routed+`---
{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: a, namespace: bank},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}], to: [{group: "", kind: Service}]}}`)
}

func TestABackendTLSPolicyThatCannotHoldSaysSo(t *testing.T) {
	policy := func(validation string) string {
		return gatewayObject("BackendTLSPolicy", `{targetRefs: [{group: "", kind: Service, name: db}], validation: {`+validation+": db.test, wellKnownCACertificates: System}}")
	}
	expect(t, aliased+policy("hostname"), "error…only another name for db.bank")
	expect(t, policy("hostnme"), "error…hostnme: unknown field", "error…gateways do not call the backends")
}
