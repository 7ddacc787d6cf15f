package e2e

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestNoCallIsLostToScalingOrRestarts(t *testing.T) {
	t.Parallel()
	for name, families := range map[string][]lab.Family{
		"IPv4":       {lab.IPv4},
		"IPv6":       {lab.IPv6},
		"dual stack": {lab.IPv4, lab.IPv6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := func(name string) *lab.Backend { return lab.StartBackend(t, name, families...) }
			a, b, c, d := backend("a"), backend("b"), backend("c"), backend("d")
			ns := lab.NewNamespace(t)
			ns.Deploy("echo", a)
			pilot := ns.StartPilot()
			client := pilot.Dial(t, ns.Target("echo"))
			load := client.StartLoad()
			client.Expect(a)

			ns.Deploy("echo", a, b, c)
			client.Expect(a, b, c)
			ns.Deploy("echo", b, c)
			client.Expect(b, c)
			a.Stop()

			// The client learns of a change that happened while pilotd was dead.
			pilot.Kill()
			load.Await(50)
			ns.Deploy("echo", b, c, d)
			pilot.Start()
			client.Expect(b, c, d)

			pilot.Stop()
			load.Await(50)
			ns.Deploy("echo", d)
			pilot.Start()
			client.Expect(d)
			b.Stop()
			c.Stop()

			load.ExpectNoFailures()
			if rejects := pilot.Metric("pilot_total_xds_rejects"); rejects != 0 {
				t.Errorf("the client rejected %v responses", rejects)
			}
		})
	}
}

func TestServiceScaledToZeroFailsFastAndRecovers(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	ns.Deploy("echo", a)
	client := ns.StartPilot().Dial(t, ns.Target("echo"))
	client.Expect(a)
	ns.Deploy("echo")
	client.ExpectCode(codes.Unavailable)
	ns.Deploy("echo", b)
	client.Expect(b)
}

func TestServiceIsFoundWhenItAppearsAndLostWhenItGoes(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	pilot := ns.StartPilot()
	client := pilot.Dial(t, ns.Target("echo"))
	client.StartLoad() // subscribes
	pilot.ExpectBody("/debug/syncz", client.NodeID)

	a := lab.StartBackend(t, "a")
	ns.Deploy("echo", a)
	client.Expect(a)
	ns.Delete("Service", "echo")
	client.ExpectCode(codes.Unavailable)
}

func TestShortNamesAndNoPort(t *testing.T) {
	t.Parallel()
	home, away := lab.NewNamespace(t), lab.NewNamespace(t)
	near, far := lab.StartBackend(t, "near"), lab.StartBackend(t, "far")
	home.Deploy("echo", near)
	away.Deploy("echo", far)
	pilot := home.StartPilot()
	for host, want := range map[string]*lab.Backend{
		"echo":                       near,
		"echo." + home.Name:          near,
		"echo." + home.Name + ".svc": near,
		home.Host("echo"):            near,
		"echo." + away.Name:          far,
		"echo." + away.Name + ".svc": far,
		away.Host("echo"):            far,
	} {
		for _, target := range []string{host, fmt.Sprintf("%s:%d", host, lab.Port)} {
			pilot.DialAs(t, target, bootstrap.Options{Namespace: home.Name}).Expect(want)
		}
	}
}

func TestNoPortDoesNotGuessAmongSeveral(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	ns.Put(lab.Service{Name: "echo", Ports: lab.Ports{"grpc": lab.Port, "grpc-admin": 9090}})
	xds := ns.StartPilot().XDS(t, lab.XDSOptions{Node: lab.GRPCNode(ns.Name)})
	xds.Subscribe(lab.LDS, "echo", "echo:9090", "echo:1")
	xds.ExpectNames(lab.LDS, "echo:9090")
}

func TestClientNeedsNoIstioMetadata(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	a := lab.StartBackend(t, "a")
	ns.Deploy("echo", a)
	config := fmt.Appendf(nil, `{"xds_servers": [{"server_uri": %q, "channel_creds": [{"type": "insecure"}]}], "node": {"id": "anything"}}`,
		ns.StartPilot().GRPCAddr)
	lab.Dial(t, ns.Target("echo"), config).Expect(a)
}
