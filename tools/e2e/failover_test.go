package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const quickEjection = "outlierDetection: {consecutive5xxErrors: 3, interval: 0.2s, baseEjectionTime: 300s, maxEjectionPercent: 100}"

// startIn starts pilotd on the rules, and returns a client in a zone of eu.
func (m *ruleMesh) startIn(zone string, rules ...string) *lab.Client {
	m.start(rules...)
	return m.pilot.DialAs(m.T, fileTarget("echo"), inZone(zone))
}

// serveNames puts v1, v2 and so on behind DNS names, each with more fields. The lab has
// no DNS server, so the names differ only in their ports.
func (m *ruleMesh) serveNames(fields ...string) {
	var endpoints []string
	for i, b := range []**lab.Backend{&m.v1, &m.v2, &m.v3}[:len(fields)] {
		if !(*b).IP().IsLoopback() {
			addr := netip.MustParseAddrPort(lab.NewAddr())
			*b = lab.StartBackendAt(m.T, (*b).Name, addr.Port(), addr.Addr())
		}
		endpoints = append(endpoints, fmt.Sprintf("{address: localhost, ports: {grpc: %d}, labels: {version: %s}, %s}", (*b).Port, (*b).Name, fields[i]))
	}
	m.serveByDNS(endpoints...)
}

func (m *ruleMesh) serveByDNS(endpoints ...string) {
	m.serve(endpoints...)
	m.service = strings.Replace(m.service, "STATIC", "DNS", 1)
}

// expectMove has a backend fail, under enough calls to eject it.
func (m *ruleMesh) expectMove(client *lab.Client, from, to *lab.Backend) {
	from.Fail(codes.Internal)
	defer client.StartLoad().Stop()
	client.Expect(to)
}

// expectSomeoneIsCalled has every backend fail for many intervals, and expects calls to go on arriving.
func (m *ruleMesh) expectSomeoneIsCalled(client *lab.Client, backends ...*lab.Backend) {
	for _, b := range backends {
		b.Fail(codes.Internal)
	}
	client.StartLoad().Await(400)
	m.expectCall(client, codes.Internal)
}

func TestEjection(t *testing.T) {
	runRuleCases(t, map[string]func(*ruleMesh){
		"of the near zone's only endpoint": func(m *ruleMesh) {
			m.serve(versioned(m.v1, "locality: eu/a"), versioned(m.v2, "locality: eu/b"))
			client := m.startIn("a", echoPolicy(strings.Replace(quickEjection, ", maxEjectionPercent: 100", "", 1)))
			client.Expect(m.v1)
			m.expectMove(client, m.v1, m.v2)
		},
		"of the endpoint that a hash keeps to": func(m *ruleMesh) {
			m.serve(versioned(m.v1, ""), versioned(m.v2, ""))
			client := m.start(echoPolicy(hashByUser+", "+quickEjection)).WithHeaders("user", "ann")
			first, second := m.v1, m.v2
			if m.soleBackend(client) != first.Name {
				first, second = second, first
			}
			m.expectMove(client, first, second)
		},
		"spares the last endpoint": func(m *ruleMesh) {
			m.expectSomeoneIsCalled(m.start(echoPolicy(quickEjection)), m.v1, m.v2, m.v3)
		},
		"ends when the other endpoints go": func(m *ruleMesh) {
			m.serve(versioned(m.v1, ""), versioned(m.v2, ""))
			client := m.start(echoPolicy(quickEjection))
			m.expectMove(client, m.v1, m.v2)
			m.v1.Fail(codes.OK)
			m.serve(versioned(m.v1, ""))
			m.save(echoPolicy(quickEjection))
			client.Expect(m.v1)
		},
		"of a DNS name": func(m *ruleMesh) {
			m.serveNames("locality: eu/a", "locality: us/a")
			client := m.startIn("a", echoPolicy(quickEjection))
			client.Expect(m.v1)
			m.expectMove(client, m.v1, m.v2)
			m.expectSomeoneIsCalled(client, m.v2)
		},
	})
}

func TestSeveralDNSNames(t *testing.T) {
	const byLocality = "loadBalancer: {localityLbSetting: {enabled: true}}"
	explain := func(m *ruleMesh, lines ...string) {
		expectLines(m.T, func() lab.Result { return askServer(m.T, m.pilot, "explain", fileTarget("echo"), "--locality", "eu/b") }, lines...)
	}
	runRuleCases(t, map[string]func(*ruleMesh){
		"the nearest first": func(m *ruleMesh) {
			m.serveNames("locality: us/a", "locality: eu/a", "locality: eu/b")
			client := m.startIn("b", echoPolicy(byLocality))
			client.Expect(m.v3)
			m.pilot.DialAs(m.T, fileTarget("echo"), inZone("a")).Expect(m.v2)
			explain(m, "eu/b…priority 0", "eu/a…priority 1", "us/a…priority 2")
			m.v3.Stop()
			client.Expect(m.v2)
			m.v2.Stop()
			client.Expect(m.v1)
		},
		"a near name before a far address": func(m *ruleMesh) {
			far, near := m.v2, startLocalhostBackend(m.T)
			m.serveByDNS(versioned(far, "locality: us/a"), fmt.Sprintf("{address: localhost, ports: {grpc: %d}, locality: eu/a}", near.Port))
			client := m.startIn("a", echoPolicy(byLocality))
			client.Expect(near)
			near.Stop()
			client.Expect(far)
		},
		"by weight": func(m *ruleMesh) {
			m.serveNames("weight: 1", "weight: 3")
			client := m.start()
			client.Expect(m.v1, m.v2)
			m.expectShare(client, m.v2, 75)
			explain(m, "75%", "25%")
			m.v2.Stop()
			client.Expect(m.v1)
		},
		"by distribution": func(m *ruleMesh) {
			m.serveNames("locality: eu/a", "locality: us/a", "locality: ap/a")
			client := m.startIn("a", echoPolicy(`loadBalancer: {localityLbSetting: {distribute: [{from: "eu/*", to: {"us/*": 80, "ap/*": 20}}]}}`))
			client.Expect(m.v2, m.v3)
			m.expectShare(client, m.v2, 80)
		},
		"a change of names loses no call": func(m *ruleMesh) {
			noRetries := echoRoutes("retries: {attempts: 0}, " + toSubset(""))
			m.serveNames("", "")
			client := m.start(noRetries)
			client.Expect(m.v1, m.v2)
			load := client.StartLoad()
			for _, fields := range [][]string{{"", "", "weight: 2"}, {"weight: 2", ""}, {""}, {"", "weight: 2"}} {
				m.serveNames(fields...)
				m.save(noRetries)
				client.Expect([]*lab.Backend{m.v1, m.v2, m.v3}[:len(fields)]...)
			}
			load.ExpectNoFailures()
		},
	})
}
