package discovery

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// startMeshWideEdit returns while the edit is between two waves.
func startMeshWideEdit() (*Engine, map[*session]*recorder) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 2))
	e.UpdateShards(podsUpdate("other", 0, 2))
	clients := map[*session]*recorder{}
	for range 3 * sessionsPerWave {
		s, r := e.connect(model.Client{Namespace: "shop"})
		s.subscribe(ads.Cluster, ads.Wildcard)
		s.subscribe(ads.Endpoint, clusterName("echo"))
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
			if r.get(ads.Cluster, subsetName("x")) != nil {
				edited++
			}
		}
		if edited == 0 || edited == len(clients) {
			t.Errorf("after one wave, %d of %d clients have the edit", edited, len(clients))
		}
		s, alone := fresh.connect(model.Client{Namespace: "shop"})
		s.subscribe(ads.Endpoint, clusterName("echo"))
		for _, r := range clients {
			if !r.get(ads.Endpoint, clusterName("echo")).Equal(alone.get(ads.Endpoint, clusterName("echo"))) {
				t.Fatal("a client's endpoints wait for the edit")
			}
		}

		time.Sleep(time.Second)
		for _, r := range clients {
			if r.get(ads.Cluster, subsetName("x")) == nil || r.gatherings != 1 {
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
		if len(e.meanings)+len(e.cells) > 0 {
			t.Errorf("left behind: %d meanings and %d cells", len(e.meanings), len(e.cells))
		}
	})
}

func TestASmallEditDoesNotWaitForClientsThatItLeavesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.UpdateShards(podsUpdate("echo", 0, 2))
		for range 20 * sessionsPerWave {
			s, _ := e.connect(model.Client{Namespace: "shop"})
			s.subscribe(ads.Cluster, ads.Wildcard)
		}
		e.apply(rule(`VirtualService shop/echo {hosts: [echo], http: [{route: [{destination: {host: echo}}]}]}`))
		synctest.Wait()
		if !e.inbox.compiling.TryLock() {
			time.Sleep(time.Second)
			t.Error("the edit paused")
		}
	})
}
