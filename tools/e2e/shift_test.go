package e2e

import (
	"fmt"
	"slices"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// shiftThirtyTimes moves a route under load, each time to a subset that the
// client has never had. No retry hides a failure.
func (m *ruleMesh) shiftThirtyTimes(apply func(before, after, routes string)) {
	backends := []*lab.Backend{m.v1, m.v2, m.v3}
	subset := func(move int) string {
		return fmt.Sprintf("{name: s%d, labels: {version: %s}}", move, backends[move%3].Name)
	}
	routes := func(move int) string { return echoRoutes("retries: {attempts: 0}, " + toSubset(fmt.Sprint("s", move))) }
	client := m.start(shiftSubsets(subset(0)), routes(0))
	client.Expect(m.v1)
	var loads []*lab.Load
	for range 4 {
		loads = append(loads, client.StartLoad())
	}
	for move := 1; move <= 30; move++ {
		apply(subset(move-1), subset(move), routes(move))
		lab.Eventually(m.T, func() error {
			// Unlike Expect, this lets no failure pass.
			name, err := client.Call()
			if err != nil {
				m.Errorf("move %d: %v", move, err)
			}
			if want := backends[move%3].Name; name != want {
				return fmt.Errorf("move %d: %q answers, want %s", move, name, want)
			}
			return nil
		})
	}
	for _, load := range loads {
		load.ExpectNoFailures()
	}
}

func shiftSubsets(subsets string) string {
	return meshObject("DestinationRule", "shop/echo", "host: echo, subsets: ["+subsets+"]")
}

func TestShiftLosesNoCall(t *testing.T) {
	runRuleCases(t, map[string]func(*ruleMesh){
		"the old subset stays": func(m *ruleMesh) {
			m.shiftThirtyTimes(func(before, after, routes string) { m.save(shiftSubsets(before+", "+after), routes) })
		},
		"the old subset goes in the same edit": func(m *ruleMesh) {
			m.shiftThirtyTimes(func(_, after, routes string) { m.save(shiftSubsets(after), routes) })
		},
		"the balancer changes": func(m *ruleMesh) {
			once := echoRoutes("retries: {attempts: 0}, " + toSubset(""))
			client := m.start(once).WithHeaders("user", "ann")
			load := client.StartLoad()
			for _, simple := range []string{"LEAST_REQUEST", "ROUND_ROBIN", "LEAST_REQUEST"} {
				m.save(once, echoPolicy(hashByUser))
				lab.Eventually(m.T, func() error {
					if counts, err := client.Tally(30); err != nil || len(counts) != 1 {
						return fmt.Errorf("got %v, %v; want one backend", counts, err) //nolint:errorlint // It may be nil.
					}
					return nil
				})
				m.save(once, echoPolicy("loadBalancer: {simple: "+simple+"}"))
				client.Expect(m.v1, m.v2, m.v3)
			}
			load.ExpectNoFailures()
		},
		"the route comes before its subset": func(m *ruleMesh) {
			m.shiftThirtyTimes(func(before, after, routes string) {
				pushes := func() float64 { return m.pilot.Metric("pilot_xds_pushes", "type=rds") }
				seen := pushes()
				m.save(shiftSubsets(before), routes)
				lab.Eventually(m.T, func() error {
					if pushes() == seen {
						return fmt.Errorf("pilotd has not acted on the route to %s", after)
					}
					return nil
				})
				m.save(shiftSubsets(after), routes)
			})
		},
	})
}

// routedClusters subscribes to the routes of echo.shop, and returns the clusters that they name now.
func routedClusters(xds *lab.XDS) (clusters []string) {
	if len(xds.Responses(lab.RDS)) == 0 {
		xds.Subscribe(lab.RDS, fileCluster("echo"))
		xds.AwaitResponses(lab.RDS, 1)
	}
	for _, route := range xds.Held(lab.RDS)[fileCluster("echo")].(*routev3.RouteConfiguration).GetVirtualHosts()[0].GetRoutes() {
		clusters = append(clusters, route.GetRoute().GetCluster())
	}
	return clusters
}

func TestShiftOrderForAWildcardClient(t *testing.T) {
	inBothForms(t, func(t *testing.T, delta bool) {
		m := newRuleMesh(t)
		x, y := subsetCluster("v1"), subsetCluster("v2")
		xds := m.envoy(delta, echoSubsets("v1"), echoRoutes(toSubset("v1")))
		xds.ExpectEndpoints(x, m.v1.Addr())
		routedClusters(xds)
		await := func(cluster string, want bool) {
			t.Helper()
			lab.Eventually(t, func() error {
				if held := xds.Held(lab.CDS)[cluster] != nil; held != want {
					return fmt.Errorf("the client has %s: %v", cluster, held)
				}
				return nil
			})
		}

		m.save(echoSubsets("v2"), echoRoutes(toSubset("v2")))
		await(y, true)
		// A round trip on the stream, after which anything sent along with y has arrived.
		xds.ExpectEndpoints(fileCluster("echo"), m.v1.Addr(), m.v2.Addr(), m.v3.Addr())
		if got := routedClusters(xds); !slices.Equal(got, []string{x}) || xds.Held(lab.CDS)[x] == nil {
			t.Fatalf("before the client has the endpoints of y, routes lead to %v; it has x: %v", got, xds.Held(lab.CDS)[x] != nil)
		}
		xds.ExpectEndpoints(y, m.v2.Addr())
		await(x, false)
		if got := routedClusters(xds); !slices.Equal(got, []string{y}) {
			t.Errorf("x is gone while routes lead to %v", got)
		}
	})
}
