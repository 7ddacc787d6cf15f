package e2e

import (
	"fmt"
	"net"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestShutdownShedsClientsOneByOne(t *testing.T) {
	t.Parallel()
	const clients = 100
	a := lab.StartBackend(t, "a")
	pilot, _ := pilotOnFiles(t, staticEntry("echo", a))
	var streams []*lab.XDS
	for range clients {
		stream := pilot.XDS(t, lab.XDSOptions{})
		stream.Subscribe(lab.CDS)
		stream.AwaitResponses(lab.CDS, 1)
		streams = append(streams, stream)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		pilot.Stop()
	}()
	pilot.ExpectBody("/debug/status", `"notReady": "shutting down"`)
	lab.Eventually(t, func() error {
		if open := pilot.Metric("pilot_xds"); open == 0 || open >= clients {
			return fmt.Errorf("%v streams are open, want only some", open)
		}
		return nil
	})
	if conn, err := net.Dial("tcp", pilot.GRPCAddr); err == nil {
		conn.Close()
		t.Error("a client that was shed can come back")
	}
	<-stopped
	for _, stream := range streams {
		if err := stream.AwaitErr(); status.Code(err) != codes.Unavailable {
			t.Fatalf("a stream ended with %v", err)
		}
	}
}

func TestConnectionsAgeOutAndLoseNoCall(t *testing.T) {
	t.Parallel()
	ns, a, b := lab.NewNamespace(t), lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	ns.Deploy("echo", a)
	pilot := ns.StartPilot("--keepaliveMaxServerConnectionAge=1s")
	clients := []*lab.Client{pilot.Dial(t, ns.Target("echo")), ns.StartWorkload(pilot, lab.WorkloadOptions{}).Dial(ns.Target("echo"))}
	var loads []*lab.Load
	for _, client := range clients {
		client.Expect(a)
		loads = append(loads, client.StartLoad())
	}
	openings := map[string]map[string]bool{clients[0].NodeID: {}, clients[1].NodeID: {}}
	lab.Eventually(t, func() error {
		var streams []struct{ Proxy, Address string }
		pilot.GetJSON("/debug/syncz", &streams)
		for _, stream := range streams {
			openings[stream.Proxy][stream.Address] = true
		}
		for node, addresses := range openings {
			if len(addresses) < 3 {
				return fmt.Errorf("%s has connected from %v only", node, addresses)
			}
		}
		return nil
	})
	ns.Deploy("echo", a, b)
	for i, client := range clients {
		client.Expect(a, b)
		loads[i].ExpectNoFailures()
	}
}
