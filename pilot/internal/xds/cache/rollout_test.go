package cache

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// startMeshWideEdit returns while the edit is between two waves.
func startMeshWideEdit() (*Engine, map[*session]*recorder) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 2))
	e.UpdateShards(podsUpdate("other", 0, 2))
	clients := map[*session]*recorder{}
	for range 3 * sessionsPerWave {
		s, r := e.connect(model.Proxy{Namespace: "shop"})
		s.subscribe(xds.Cluster, xds.Wildcard)
		s.subscribe(xds.Endpoint, clusterName("echo"))
		clients[s] = r
	}
	e.apply(rule(`DestinationRule istio-system/all {host: "*.local", subsets: [{name: x}]}`))
	synctest.Wait()
	return e, clients
}

func TestEndpointsOvertakeAMeshWideEdit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, clients := startMeshWideEdit()
		moved := podsUpdate("echo", 1, 2)
		e.UpdateShards(moved)
		fresh := newEngine()
		fresh.UpdateShards(moved)
		edited := 0
		for _, r := range clients {
			if r.get(xds.Cluster, subsetName("x")) != nil {
				edited++
			}
		}
		if edited == 0 || edited == len(clients) {
			t.Errorf("after one wave, %d of %d clients have the edit", edited, len(clients))
		}
		s, alone := fresh.connect(model.Proxy{Namespace: "shop"})
		s.subscribe(xds.Endpoint, clusterName("echo"))
		for _, r := range clients {
			if !r.get(xds.Endpoint, clusterName("echo")).Equal(alone.get(xds.Endpoint, clusterName("echo"))) {
				t.Fatal("a client's endpoints wait for the edit")
			}
		}

		time.Sleep(time.Second)
		for _, r := range clients {
			if r.get(xds.Cluster, subsetName("x")) == nil || r.gatherings != 1 {
				t.Fatalf("in the end, a client lacks the edit, or got it in %d parts", r.gatherings)
			}
		}
	})
}

func TestAClientThatLeavesDuringAnEditLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, clients := startMeshWideEdit()
		for s := range clients {
			s.Close()
		}
		time.Sleep(time.Second)
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.resolutions.Len()+e.entries.Len()+len(e.backlogs) > 0 {
			t.Errorf("left behind: %d resolutions, %d entries and %d backlogs", e.resolutions.Len(), e.entries.Len(), len(e.backlogs))
		}
	})
}

func TestASmallEditIsNotPacedByClientsThatItLeavesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := startMeshWideEdit()
		time.Sleep(time.Second)
		e.apply(rule(`VirtualService shop/echo {hosts: [echo], http: [{route: [{destination: {host: echo}}]}]}`))
		synctest.Wait()
		if behind := e.sessionsBehind(); behind > 0 {
			t.Errorf("the edit paused with %d sessions to go", behind)
		}
		time.Sleep(time.Second)
	})
}

func TestAClientThatAsksDuringAnEditCatchesUpFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, clients := startMeshWideEdit()
		for s, r := range clients {
			if err := s.Update(xds.Route, []string{clusterName("echo")}, nil); err != nil || r.get(xds.Cluster, subsetName("x")) == nil {
				t.Errorf("a route under the new rules comes before their clusters (%v)", err)
			}
		}
		time.Sleep(time.Second)
	})
}

// The registry that sets gateways carries endpoints too.
func TestGatewaysTakeEffectWithoutAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := startMeshWideEdit()
		began := time.Now()
		e.SetGateways([]model.NetworkGateway{{Network: "far"}})
		if took, behind := time.Since(began), e.sessionsBehind(); took > 0 || behind > 0 {
			t.Errorf("it paused for %v, and left %d sessions behind", took, behind)
		}
		time.Sleep(time.Second)
	})
}

// In a large mesh, a client's wave can come after its hold has run out.
func TestADeferralOutlastsItsTimeWhileNewerRulesAreOnTheirWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startShift(t, subsetName("x"))
		s.configure("y", "x")
		s.engine.inbox.queued = true // The test compiles, and is slow to roll out.
		s.configure("y", "y")
		behind := s.engine.compile()
		time.Sleep(2 * maxDeferral)
		s.expect(subsetName("x"), xds.BlackHole.String(), true)
		rollOut(behind)
		s.expect(subsetName("x"), subsetName("y"), true)
		s.session.Close()
	})
}

func (e *Engine) sessionsBehind() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.backlogs)
}
