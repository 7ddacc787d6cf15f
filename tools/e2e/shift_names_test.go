package e2e

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// underLoad makes some moves while four callers go on, and fails if any call does.
func underLoad(t *testing.T, client *lab.Client, moves int, move func(n int) (answers *lab.Backend)) {
	t.Helper()
	var loads []*lab.Load
	for range 4 {
		loads = append(loads, client.StartLoad())
	}
	for n := 1; n <= moves; n++ {
		want := move(n).Name
		lab.Eventually(t, func() error {
			// Unlike Expect, this lets no failure pass.
			name, err := client.Call()
			if err != nil {
				t.Errorf("move %d: %v", n, err)
			}
			if name != want {
				return fmt.Errorf("move %d: %q answers, want %s", n, name, want)
			}
			return nil
		})
	}
	for _, load := range loads {
		load.ExpectNoFailures()
	}
}

func TestAnExternalNameMovesAndLosesNoCall(t *testing.T) {
	t.Parallel()
	ns, local := lab.NewNamespace(t), netip.MustParseAddrPort(lab.NewAddr())
	port := local.Port()
	backends := map[string]*lab.Backend{"localhost": lab.StartBackendAt(t, "outside", port, local.Addr())}
	for _, name := range []string{"a", "b"} {
		backends[ns.Host(name)] = lab.StartBackendAt(t, name, port, lab.NewIP(lab.IPv4))
		ports := lab.Ports{"grpc": int32(port)}
		ns.Put(lab.Service{Name: name, Ports: ports},
			lab.EndpointSlice{Name: name, Service: name, Ports: ports, Endpoints: []lab.Endpoint{backends[ns.Host(name)].Endpoint()}})
	}
	targets := []string{ns.Host("a"), ns.Host("b"), ns.Host("a"), ns.Host("b"), "localhost"}
	point := func(move int) *lab.Backend {
		target := targets[move%len(targets)]
		ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: %s}}", target))
		return backends[target]
	}
	first := point(0)
	pilot := ns.StartPilot()
	client := pilot.Dial(t, fmt.Sprintf("%s:%d", ns.Host("alias"), port))
	client.Expect(first)
	underLoad(t, client, 30, point)
	expectNoRejection(t, pilot)
}

func TestANameThatComesToMeanAnotherServiceLosesNoCall(t *testing.T) {
	runRuleCases(t, map[string]func(*ruleMesh){
		// The listener of a short name then has routes of its own.
		"a rule on the authority comes and goes": func(m *ruleMesh) {
			subsets, otherwise := echoSubsets("v1", "v2"), "retries: {attempts: 0}, "+toSubset("v1")
			m.start(subsets, echoRoutes(otherwise))
			client := m.pilot.Dial(m.T, "echo.shop:7070")
			client.Expect(m.v1)
			underLoad(m.T, client, 20, func(move int) *lab.Backend {
				if move%2 == 0 {
					m.save(subsets, echoRoutes(otherwise))
					return m.v1
				}
				m.save(subsets, echoRoutes("match: [{authority: {exact: 'echo.shop:7070'}}], "+toSubset("v2"), otherwise))
				return m.v2
			})
		},
		"a short name is taken over": func(m *ruleMesh) {
			// While echo.shop.svc.cluster.local exists, it is what echo.shop means.
			literal := meshObject("ServiceEntry", "shop/literal", fmt.Sprintf(
				"hosts: [echo.shop], resolution: STATIC, ports: [{name: grpc, number: 7070}], endpoints: [%s]", versioned(m.v1, "")))
			shortName := meshObject("VirtualService", "shop/short", "hosts: [echo], "+httpRoutes("route: [{destination: {host: other}}]"))
			m.service = staticEntry("other", m.v2)
			m.start(literal, shortName)
			client := m.pilot.Dial(m.T, "echo.shop:7070")
			client.Expect(m.v1)
			underLoad(m.T, client, 20, func(move int) *lab.Backend {
				if move%2 == 0 {
					m.save(literal, shortName)
					return m.v1
				}
				m.save(literal, shortName, staticEntry("echo"))
				return m.v2
			})
		},
	})
}

func TestARouteMovesWhileTheStreamIsCutAndLosesNoCall(t *testing.T) {
	t.Parallel()
	m := newRuleMesh(t)
	backends := []*lab.Backend{m.v1, m.v2, m.v3}
	rules := func(move int) []string {
		return []string{
			shiftSubsets(fmt.Sprintf("{name: s%d, labels: {version: %s}}", move, backends[move%3].Name)),
			echoRoutes("retries: {attempts: 0}, " + toSubset(fmt.Sprint("s", move))),
		}
	}
	m.start(rules(0)...)
	link := lab.StartRelay(t, m.pilot.GRPCAddr)
	client := m.pilot.DialAs(t, fileTarget("echo"), bootstrap.Options{Namespace: "shop", ServerURI: link.Addr})
	client.Expect(m.v1)
	underLoad(t, client, 8, func(move int) *lab.Backend {
		link.Cut()
		m.save(rules(move)...)
		m.pilot.ExpectBody("/debug/configz", fmt.Sprintf(`"s%d"`, move))
		link.Restore()
		return backends[move%3]
	})
}
