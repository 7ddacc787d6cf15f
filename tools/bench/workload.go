package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// shape is the size of a mesh and of the load on it.
type shape struct {
	services, namespaces, ports int
	// Each service has pods, and registered more endpoints in etcd. The first service has hotPods.
	pods, registered, hotPods int
	// Each client watches the hot service and others more.
	clients, others int
	// injected marks the pods as having sidecars.
	injected bool
	// captured puts the cluster IPs among the capturedIPs.
	captured bool
	// churnRate is in changes a second.
	churnRate int
	// churnTime takes in two keepalive pings. longChurnTime, for ten times the size, takes in several garbage collections.
	churnTime, longChurnTime time.Duration
	// starts is how often connecting is measured in the reference, and repeats how often a single change is.
	starts, repeats, rollout int
	// routes is the number on the Gateway. The CPU of one more counts for routePause at least, which covers work that is put off.
	routes     int
	routePause time.Duration
	// newRoutes is how many are added, enough for each to bear its share of the collections.
	newRoutes int
	// backends is the number of services that the routes share. With 0, each has its own.
	backends int
}

var referenceShape = shape{
	services: 1000, namespaces: 20, ports: 100, pods: 10, hotPods: 200, clients: 1000, others: 9,
	churnRate: 20, churnTime: 65 * time.Second, longChurnTime: 5 * time.Minute, starts: 5, repeats: 10, rollout: 500,
	routes: 5000, routePause: time.Second, newRoutes: 60,
}

const (
	zones = 3
	// sliceSize is Kubernetes's default.
	sliceSize = 100
)

// service is what a service should look like to its clients. One goroutine changes it at a time.
type service struct {
	name, namespace string
	port            int
	injected        bool
	pods            []pod
	registered      []netip.Addr
}

type pod struct {
	name string
	ip   netip.Addr
	zone int
}

func (s *service) host() string    { return s.name + "." + s.namespace + ".svc.cluster.local" }
func (s *service) target() string  { return fmt.Sprint(s.host(), ":", s.port) }
func (s *service) cluster() string { return fmt.Sprint("outbound|", s.port, "||", s.host()) }

func (s *service) addresses() []string {
	var addresses []string
	for _, p := range s.pods {
		addresses = append(addresses, p.ip.String())
	}
	for _, ip := range s.registered {
		addresses = append(addresses, ip.String())
	}
	slices.Sort(addresses)
	return addresses
}

// workload is a seeded mesh, and who watches what.
type workload struct {
	shape
	random   *rand.Rand
	services []*service
	// watches holds each client's services.
	watches [][]*service
	serial  int
}

func newWorkload(s shape) *workload {
	w := &workload{shape: s, random: rand.New(rand.NewPCG(1, 1))}
	for i := range s.services {
		svc := &service{name: fmt.Sprint("svc-", i), namespace: fmt.Sprint("ns-", i%s.namespaces), port: 7000 + i%s.ports, injected: s.injected}
		pods := s.pods
		if i == 0 {
			pods = s.hotPods
		}
		for j := range pods {
			svc.pods = append(svc.pods, w.newPod(svc, j%zones))
		}
		for range s.registered {
			svc.registered = append(svc.registered, w.newIP())
		}
		w.services = append(w.services, svc)
	}
	for range s.clients {
		watched := []*service{w.hot()}
		for len(watched) <= s.others {
			if svc := w.services[w.random.IntN(s.services)]; !slices.Contains(watched, svc) {
				watched = append(watched, svc)
			}
		}
		w.watches = append(w.watches, watched)
	}
	return w
}

func (w *workload) hot() *service { return w.services[0] }

func (w *workload) newPod(svc *service, zone int) pod {
	ip := w.newIP()
	return pod{name: fmt.Sprint(svc.name, "-", w.serial), ip: ip, zone: zone}
}

// newIP never repeats, and its text is never part of another's, so it can mark
// a change. Nothing dials it.
func (w *workload) newIP() netip.Addr {
	w.serial++
	digit := func(place int) byte { return byte(100 + w.serial/place%150) }
	return netip.AddrFrom4([4]byte{10, digit(150 * 150), digit(150), digit(1)})
}
