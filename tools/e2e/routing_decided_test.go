package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMatchesThatPilotdDecides(t *testing.T) {
	cases := map[string]func(*ruleMesh){
		"a missing header is an empty one": func(m *ruleMesh) {
			client := m.route("match: [{withoutHeaders: {tier: {regex: '(gold)?'}}}], "+toSubset("v2"), toSubset("v1"))
			client.Expect(m.v1)
			client.WithHeaders("tier", "tin").Expect(m.v2)
		},
		"the authority is what was dialled": func(m *ruleMesh) {
			full := m.route("match: [{authority: {exact: 'echo:7070'}}], "+toSubset("v2"),
				"match: [{withoutHeaders: {':authority': {regex: '.*cluster.local.*'}}}], "+toSubset("v3"), toSubset("v1"))
			full.Expect(m.v1)
			m.pilot.DialAs(m.T, "echo:7070", bootstrap.Options{Namespace: "shop"}).Expect(m.v2)
			m.pilot.Dial(m.T, "echo.shop:7070").Expect(m.v3)
		},
	}
	for matches, conditions := range map[bool][]string{
		true: {
			"headers: {content-type: {exact: application/grpc}}", "headers: {Content-Type: {prefix: application/grpc}}", "headers: {te: {exact: trailers}}",
			"headers: {':method': {exact: POST}}", "headers: {user-agent: {}}", "headers: {':path': {prefix: /grpc.testing}}", "scheme: {exact: http}",
			"authority: {prefix: echo.shop}", "headers: {host: {prefix: echo.}}", "withoutHeaders: {content-type: {exact: application/json}}",
		},
		false: {
			"headers: {content-type: {exact: application/json}}", "withoutHeaders: {content-type: {prefix: application/grpc}}", "withoutHeaders: {te: {}}",
			"withoutHeaders: {':method': {exact: POST}}", "withoutHeaders: {':path': {}}", "scheme: {exact: https}",
		},
	} {
		cases[fmt.Sprint("conditions that are ", matches)] = func(m *ruleMesh) {
			routes := make([]string, len(conditions))
			for i, condition := range conditions {
				routes[i] = fmt.Sprintf("match: [{port: 7070, sourceLabels: {case: c%d}, %s}], %s", i, condition, toSubset("v2"))
			}
			m.route(append(routes, toSubset("v1"))...)
			for i, condition := range conditions {
				client := m.pilot.DialAs(m.T, fileTarget("echo"), bootstrap.Options{Labels: map[string]string{"case": fmt.Sprint("c", i)}})
				if got, err := client.Call(); err != nil || (got == "v2") != matches {
					m.Errorf("%s: the call went to %q, %v", condition, got, err)
				}
			}
			if m.Failed() {
				return
			}
			warnings, want := 0, map[bool]int{false: len(conditions)}[matches]
			lab.Eventually(m.T, func() error {
				_, body := m.pilot.Get("/debug/findings")
				if warnings = strings.Count(body, "no call matches"); warnings != want {
					return fmt.Errorf("%d findings, want %d: %s", warnings, want, body)
				}
				return nil
			})
		}
	}
	runRuleCases(t, cases)
}

func TestSidecarEgress(t *testing.T) {
	sidecar := func(egress string) string { return meshObject("Sidecar", "default/default", "egress: ["+egress+"]") }
	onPort := func(hosts string) string {
		return fmt.Sprintf("{port: {number: %d, protocol: GRPC, name: grpc}, hosts: [%s]}", lab.Port, hosts)
	}
	runRuleCases(t, map[string]func(*ruleMesh){
		"a listener's hosts are imported on its port alone": func(m *ruleMesh) {
			m.start()
			first, second := m.dialIn("default"), m.dialSecondPort()
			second.Expect(m.v1, m.v2, m.v3)
			m.save(sidecar(onPort(`"shop/*"`)))
			second.ExpectCode(codes.Unavailable)
			first.Expect(m.v1, m.v2, m.v3)
			m.save(sidecar(onPort(`"./*"`) + `, {hosts: ["*/*"]}`))
			first.ExpectCode(codes.Unavailable)
			second.Expect(m.v1, m.v2, m.v3)
		},
		"an exclusion": func(m *ruleMesh) {
			m.start(sidecar(`{hosts: ["*/*", "~web/*"]}`))
			client := m.dialIn("default")
			client.Expect(m.v1, m.v2, m.v3)
			m.save(sidecar(`{hosts: ["*/*", "~shop/*"]}`))
			client.ExpectCode(codes.Unavailable)
		},
		"a listener's routes are imported on its port alone": func(m *ruleMesh) {
			routes := meshObject("VirtualService", "web/echo", "hosts: ["+fileHost("echo")+"], "+httpRoutes(toShopSubset("v2")))
			m.start(echoSubsets("v2"), routes, sidecar(onPort(`"shop/*"`)+`, {hosts: ["*/*"]}`))
			m.dialSecondPort().Expect(m.v2)
			m.dialIn("default").Expect(m.v1, m.v2, m.v3)
		},
		"it chooses between definitions of one host": func(m *ruleMesh) {
			entry := func(namespace string, b *lab.Backend) string {
				return meshObject("ServiceEntry", namespace+"/api", "hosts: [api.example.com], resolution: STATIC, "+
					"ports: [{name: grpc, number: 7070, protocol: GRPC}], endpoints: ["+versioned(b, "")+"]")
			}
			m.start(entry("a", m.v1), entry("b", m.v2), sidecar(`{hosts: ["b/*"]}`))
			m.pilot.Dial(m.T, "api.example.com:7070").Expect(m.v2)
		},
	})
}
