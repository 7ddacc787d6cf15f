package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

var proxyless = lab.XDSOptions{Node: lab.GRPCNode("shop")}

// grpc-go opens a stream for each target, all with the process's node id.
func TestStreamsMayShareANodeID(t *testing.T) {
	t.Parallel()
	a, b, c := lab.StartBackend(t, "a"), lab.StartBackend(t, "b"), lab.StartBackend(t, "c")
	pilot, file := pilotOnFiles(t, staticEntry("x", a), staticEntry("y", b), staticEntry("z", c))
	dial := func(service string) *lab.Client {
		return pilot.DialAs(t, fileTarget(service), bootstrap.Options{Name: "same"})
	}
	x, y, z := dial("x"), dial("y"), dial("z")
	x.Expect(a)
	y.Expect(b)
	z.Expect(c)
	// grpc-go would hide a closed stream by reconnecting. This client does not.
	node := lab.GRPCNode("shop")
	node.Id = x.NodeID
	witness := pilot.XDS(t, lab.XDSOptions{Node: node})
	witness.ExpectEndpoints(fileCluster("x"), a.Addr())
	dial("x").Expect(a)

	y.Close()
	saveFile(t, file, staticEntry("x", c), staticEntry("y", b), staticEntry("z", a))
	x.Expect(c)
	z.Expect(a)
	witness.ExpectEndpoints(fileCluster("x"), c.Addr())
}

// A channel that idles drops its subscriptions, and names them again on its next call.
func TestResubscribingResends(t *testing.T) {
	t.Parallel()
	backend := lab.StartBackend(t, "backend")
	pilot, _ := pilotOnFiles(t, staticEntry("a", backend), staticEntry("b", backend), staticEntry("never", backend))
	for typ, name := range map[lab.Type]func(string) string{
		lab.LDS: fileTarget, lab.RDS: fileCluster, lab.CDS: fileCluster, lab.EDS: fileCluster,
	} {
		a, b := name("a"), name("b")
		xds := pilot.XDS(t, proxyless)
		for _, between := range [][]string{{a, b}, {a}, {}} {
			xds.Subscribe(typ, between...) // the client forgets what it does not name
			xds.Subscribe(typ, a, b)
			xds.ExpectNames(typ, a, b)
		}
		// Hold the empty set until the server has surely seen it: a later request has been answered.
		xds.Subscribe(typ)
		other := lab.EDS
		if typ == lab.EDS {
			other = lab.RDS
		}
		xds.Subscribe(other, fileCluster("a"))
		xds.AwaitResponses(other, 1)
		xds.Subscribe(typ, b)
		xds.ExpectNames(typ, b)
		for _, response := range xds.Responses(typ) {
			if response.Resources[name("never")] != nil {
				t.Errorf("%s: an empty list of names became a wildcard", typ)
			}
		}
	}
}

// Leaving a listener or a cluster out of a response deletes it.
func TestEveryResponseHoldsAllThatIsSubscribed(t *testing.T) {
	t.Parallel()
	backend := lab.StartBackend(t, "backend")
	pilot, _ := pilotOnFiles(t, staticEntry("a", backend), staticEntry("b", backend), staticEntry("c", backend))
	for typ, name := range map[lab.Type]func(string) string{lab.LDS: fileTarget, lab.CDS: fileCluster} {
		xds := pilot.XDS(t, proxyless)
		a, b, c, unknown := name("a"), name("b"), name("c"), name("unknown")
		xds.Subscribe(typ, a)
		xds.ExpectNames(typ, a)
		xds.Subscribe(typ, a, unknown)
		xds.Subscribe(typ, a, unknown, b)
		xds.ExpectNames(typ, a, b)
		xds.Subscribe(typ, a, unknown, b, c)
		xds.ExpectNames(typ, a, b, c)
		for i, response := range xds.Responses(typ) {
			if response.Resources[a] == nil {
				t.Errorf("response %d of %s lacks %s", i, typ, a)
			}
		}
	}
}

func TestOneRouteHasOneVirtualHostAndIgnoresOtherServices(t *testing.T) {
	t.Parallel()
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	var entries []string
	for i := range 2000 {
		entries = append(entries, staticEntry(fmt.Sprint("s", i), a))
	}
	pilot, file := pilotOnFiles(t, entries...)
	file = filepath.Join(filepath.Dir(file), "changing.yaml")
	saveFile(t, file, staticEntry("mine", a), staticEntry("other", a))

	xds, cluster := pilot.XDS(t, proxyless), fileCluster("mine")
	types := []lab.Type{lab.LDS, lab.RDS, lab.CDS, lab.EDS}
	neighbour := pilot.XDS(t, proxyless)
	neighbour.ExpectEndpoints(fileCluster("other"), a.Addr())
	for i, name := range []string{fileTarget("mine"), cluster, cluster, cluster} {
		xds.Subscribe(types[i], name)
		xds.ExpectNames(types[i], name)
	}
	xds.ExpectEndpoints(cluster, a.Addr())
	if hosts := xds.Held(lab.RDS)[cluster].(*routev3.RouteConfiguration).GetVirtualHosts(); len(hosts) != 1 {
		t.Errorf("the route has %d virtual hosts, want 1", len(hosts))
	}
	count := func() (counts []int) {
		for _, typ := range types {
			counts = append(counts, len(xds.Responses(typ)))
		}
		return counts
	}
	want := count()

	saveFile(t, file, staticEntry("mine", a), staticEntry("other", b), staticEntry("new", b))
	neighbour.ExpectEndpoints(fileCluster("other"), b.Addr())
	// Whatever that change sent would arrive before this one's response.
	saveFile(t, file, staticEntry("mine", b), staticEntry("other", b), staticEntry("new", b))
	xds.ExpectEndpoints(cluster, b.Addr())
	want[3]++
	if got := count(); !slices.Equal(got, want) {
		t.Errorf("LDS, RDS, CDS and EDS responses: got %v, want %v", got, want)
	}
}
