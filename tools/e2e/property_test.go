package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// randomMesh makes random changes to a namespace, and remembers only the
// objects that exist now. Names and addresses come from small pools, so that
// they collide, are reused, and refer to objects that come later or never.
type randomMesh struct {
	ns     *lab.Namespace
	random *rand.Rand
	ips    []netip.Addr

	selectors map[string]string // the app label that each Service selects
	slices    map[string]lab.EndpointSlice
	pods      map[string]lab.Pod
	workloads map[string]lab.Pod // WorkloadEntries
	entries   map[string]randomEntry
}

// randomEntry is a ServiceEntry with either a selector or one address.
type randomEntry struct {
	host, app string
	ip        netip.Addr
}

var randomServices = []string{"a", "b", "c"}

func oneOf[T any](m *randomMesh, values ...T) T { return values[m.random.IntN(len(values))] }

func (m *randomMesh) hosts() []string {
	return []string{m.ns.Host("a"), m.ns.Host("b"), m.ns.Host("c"), m.ns.Name + ".example.com"}
}

// putOrDelete deletes the object one time in three if it exists, and otherwise writes it.
func putOrDelete[T any](m *randomMesh, objects map[string]T, kind, name string, object T, put func()) {
	if _, exists := objects[name]; exists && m.random.IntN(3) == 0 {
		delete(objects, name)
		m.ns.Delete(kind, name)
		return
	}
	objects[name] = object
	put()
}

func (m *randomMesh) step() {
	name, app, ip := oneOf(m, "p", "q", "r", "s"), oneOf(m, "red", "blue"), oneOf(m, m.ips...)
	pod := lab.Pod{Name: name, IPs: []netip.Addr{ip}, Labels: map[string]string{"app": app}, Unready: m.random.IntN(4) == 0}
	switch m.random.IntN(7) {
	case 0:
		name = oneOf(m, randomServices...)
		putOrDelete(m, m.selectors, "Service", name, app, func() { m.ns.Put(lab.Service{Name: name, Selector: pod.Labels}) })
	case 1:
		putOrDelete(m, m.pods, "Pod", name, pod, func() { m.ns.Put(pod) })
	case 2:
		putOrDelete(m, m.workloads, "WorkloadEntry", name, pod, func() {
			m.applyIstio("WorkloadEntry", name, fmt.Sprintf("{address: %s, labels: {app: %s}}", ip, app))
		})
	case 3:
		entry := oneOf(m, randomEntry{app: app}, randomEntry{ip: ip})
		entry.host = oneOf(m, m.hosts()...)
		source := fmt.Sprintf("endpoints: [{address: %s}]", ip)
		if entry.app != "" {
			source = fmt.Sprintf("workloadSelector: {labels: {app: %s}}", app)
		}
		putOrDelete(m, m.entries, "ServiceEntry", name, entry, func() {
			m.applyIstio("ServiceEntry", name, fmt.Sprintf(
				"{hosts: [%s], location: MESH_INTERNAL, resolution: STATIC, ports: [{number: %d, name: grpc, protocol: GRPC}], %s}",
				entry.host, lab.Port, source))
		})
	case 4:
		m.ns.Put(lab.Node{Name: m.ns.Name + "-" + name, Region: "r", Zone: oneOf(m, "z1", "z2")})
	default:
		slice := lab.EndpointSlice{Name: name, Service: oneOf(m, randomServices...)}
		for _, i := range m.random.Perm(len(m.ips))[:m.random.IntN(4)] {
			slice.Endpoints = append(slice.Endpoints, lab.Endpoint{
				IP: m.ips[i], Node: m.ns.Name + "-" + oneOf(m, "p", "q"),
				Unready: m.random.IntN(4) == 0, Terminating: m.random.IntN(3) == 0,
			})
		}
		putOrDelete(m, m.slices, "EndpointSlice", name, slice, func() { m.ns.Put(slice) })
	}
}

func (m *randomMesh) applyIstio(kind, name, spec string) {
	m.ns.Apply(fmt.Sprintf("{apiVersion: networking.istio.io/v1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, spec))
}

// naiveAddresses works out a host's endpoints from the objects alone, sharing no code with pilotd.
func (m *randomMesh) naiveAddresses(host string) []string {
	ready, terminating := map[string]bool{}, map[string]bool{}
	add := func(set map[string]bool, ip netip.Addr) { set[netip.AddrPortFrom(ip, lab.Port).String()] = true }
	addSelected := func(objects map[string]lab.Pod, app string, honourReadiness bool) {
		for _, pod := range objects {
			if pod.Labels["app"] == app && (!honourReadiness || !pod.Unready) {
				add(ready, pod.IPs[0])
			}
		}
	}
	for service, app := range m.selectors {
		if m.ns.Host(service) != host {
			continue
		}
		addSelected(m.workloads, app, false)
		for _, slice := range m.slices {
			for _, e := range slice.Endpoints {
				switch {
				case slice.Service != service || e.Unready:
				case e.Terminating:
					add(terminating, e.IP)
				default:
					add(ready, e.IP)
				}
			}
		}
	}
	for _, entry := range m.entries {
		switch {
		case entry.host != host:
		case entry.app == "":
			add(ready, entry.ip)
		default:
			addSelected(m.workloads, entry.app, false)
			addSelected(m.pods, entry.app, true)
		}
	}
	if len(ready) == 0 {
		ready = terminating
	}
	return slices.Sorted(maps.Keys(ready))
}

var allTypes = []lab.Type{lab.CDS, lab.EDS, lab.LDS, lab.RDS}

func (m *randomMesh) subscribe(t *testing.T, pilot *lab.Pilot, delta bool) *lab.XDS {
	client := pilot.XDS(t, lab.XDSOptions{Delta: delta, Node: lab.GRPCNode(m.ns.Name)})
	for _, typ := range allTypes {
		names := m.hosts()
		for i, host := range names {
			if typ != lab.LDS {
				names[i] = lab.ClusterName(host)
			}
		}
		client.Subscribe(typ, names...)
	}
	return client
}

// heldContent leaves out resources that have only a name, which is how the
// state-of-the-world form deletes routes and endpoints.
func heldContent(client *lab.XDS, typ lab.Type) map[string]proto.Message {
	held := client.Held(typ)
	maps.DeleteFunc(held, func(name string, resource proto.Message) bool { return proto.Size(resource) == 2+len(name) })
	return held
}

func TestRandomObjectsInRandomOrderEndAsAFreshBuild(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &randomMesh{
				ns: lab.NewNamespace(t), random: rand.New(rand.NewPCG(seed, 0)),
				selectors: map[string]string{}, slices: map[string]lab.EndpointSlice{},
				pods: map[string]lab.Pod{}, workloads: map[string]lab.Pod{}, entries: map[string]randomEntry{},
			}
			for range 6 {
				m.ips = append(m.ips, lab.NewIP(lab.IPv4))
			}
			pilot := m.ns.StartPilot()
			clients := []*lab.XDS{m.subscribe(t, pilot, false), m.subscribe(t, pilot, true)}

			for range 10 {
				for range 12 {
					m.step()
				}
				oneOf(m, clients...).Connect(pilot)
				for _, client := range clients {
					lab.Eventually(t, func() error {
						for _, host := range m.hosts() {
							assignment, _ := client.Held(lab.EDS)[lab.ClusterName(host)].(*endpointv3.ClusterLoadAssignment)
							got := slices.Sorted(slices.Values(lab.Addresses(assignment)))
							if want := m.naiveAddresses(host); !slices.Equal(got, want) {
								return fmt.Errorf("%s has %v, want %v", host, got, want)
							}
						}
						return nil
					})
				}
			}

			// A new pilotd has seen no history at all. Everything must match it, localities included.
			fresh := m.subscribe(t, m.ns.StartPilot(), true)
			for _, typ := range allTypes {
				fresh.AwaitResponses(typ, 1)
				for _, client := range clients {
					lab.Eventually(t, func() error {
						if got, want := heldContent(client, typ), heldContent(fresh, typ); !maps.EqualFunc(got, want, proto.Equal) {
							return fmt.Errorf("holds %v, but a fresh build has %v", got, want)
						}
						return nil
					})
				}
			}
		})
	}
}
