package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// bench is one run's settings and results.
type bench struct {
	shape  shape
	pilotd subject
	peers  []subject
	// scope runs a part whose processes and clients end with it.
	scope  func(func(lab.T))
	tables []*table
}

type suite struct {
	name string
	run  func(*bench, lab.T)
}

var suites = []suite{
	{"reference", (*bench).reference}, {"variations", (*bench).variations}, {"large", (*bench).large}, {"streams", (*bench).streams},
	{"fanout", (*bench).fanOut}, {"gc", (*bench).collector}, {"gateway", (*bench).gateways}, {"sidecars", (*bench).sidecars}, {"ondemand", (*bench).onDemand},
}

func suiteNames() (names []string) {
	for _, s := range suites {
		names = append(names, s.name)
	}
	return names
}

func (b *bench) newTable(title string) *table {
	t := &table{title: title}
	b.tables = append(b.tables, t)
	return t
}

func plaintext(int) []grpc.DialOption {
	return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
}

// setup is how a trial differs from the reference.
type setup struct {
	style   style
	secure  bool
	sources []string
}

// connect starts a subject, and connects the clients once it is at rest.
func connect(t lab.T, s subject, w *workload, c *cluster, how setup, into *column) trial {
	tr := trial{running: s.start(t, how.sources...), cluster: c, column: into}
	tr.settle()
	into.add("resident memory, no clients", mebibytes, tr.memory("VmRSS"))
	address, options := tr.plain, plaintext
	if how.secure {
		address, options = tr.secure, c.secureOptions(t)
	}
	t.Logf("%s: connecting %d clients", s.name, cmp.Or(how.style.sidecars, w.clients))
	cpu := tr.spending(func() { tr.fleet = connectFleet(t, w, how.style, address, options) })
	into.addTime("all clients connecting: time", tr.fleet.connected.latency)
	into.addTime("all clients connecting: CPU", cpu)
	return tr
}

// measure connects the clients, runs the scenarios, and checks what the clients hold.
func (b *bench) measure(s subject, w *workload, c *cluster, how setup, into *column, scenarios func(trial)) {
	b.scope(func(t lab.T) {
		tr := connect(t, s, w, c, how, into)
		scenarios(tr)
		tr.fleet.verify()
		into.add("peak resident memory", mebibytes, tr.memory("VmHWM"))
		into.complete = true
	})
}

func (c *cluster) setup() setup {
	return setup{style: proxyless, sources: []string{"--kubeconfig", c.kubeconfig}}
}

func (b *bench) reference(t lab.T) {
	c := startCluster(t, newWorkload(b.shape))
	results := b.newTable("The reference workload")
	results.compare = true
	subjects := append([]subject{b.pilotd}, b.peers...)
	// Connecting happens once in a process's life, and varies the most. So the subjects take turns at it.
	for range b.shape.starts - 1 {
		for _, s := range subjects {
			b.scope(func(t lab.T) { connect(t, s, c.workload, c, c.setup(), results.column(s.name)) })
		}
	}
	for _, s := range subjects {
		b.measure(s, c.workload, c, c.setup(), results.column(s.name), func(tr trial) {
			tr.churn()
			tr.changeHot(c.moveEndpoint)
			tr.editRoutes()
		})
	}
}

func endpointScenarios(tr trial) {
	tr.churn()
	tr.changeHot(tr.cluster.moveEndpoint)
}

func (b *bench) variations(t lab.T) {
	results := b.newTable("pilotd, with one thing changed")
	c := startCluster(t, newWorkload(b.shape))
	secure, wildcard := c.setup(), c.setup()
	secure.secure, wildcard.style = true, envoys
	b.measure(b.pilotd, c.workload, c, c.setup(), results.column("reference"), endpointScenarios)
	b.measure(b.pilotd, c.workload, c, c.setup(), b.newTable("pilotd under bursts").column("reference"), func(tr trial) {
		tr.rollOut()
		tr.editPolicyDuringChurn()
	})
	b.measure(b.pilotd, c.workload, c, secure, results.column("TLS"), endpointScenarios)
	b.measure(b.pilotd, c.workload, c, wildcard, results.column("wildcard Envoys"), endpointScenarios)
	c.api.Stop()

	onePort := b.shape
	onePort.ports = 1
	c = startCluster(t, newWorkload(onePort))
	b.measure(b.pilotd, c.workload, c, c.setup(), results.column("one port"), endpointScenarios)
}

// collector shows what pilotd gains by pacing garbage collections, which it does not do if GOGC is set.
func (b *bench) collector(t lab.T) {
	c, results := startCluster(t, newWorkload(b.shape)), b.newTable("The pace of garbage collection")
	for _, s := range []subject{b.pilotd, {name: "GOGC=100", path: b.pilotd.path, env: []string{"GOGC=100"}}} {
		b.measure(s, c.workload, c, c.setup(), results.column(s.name), trial.editPolicyDuringChurn)
	}
}

// large compares two sizes. In both, half of each service's endpoints are in Kubernetes and half in etcd.
func (b *bench) large(lab.T) {
	results := b.newTable("pilotd at ten times the size, with two shards per service")
	for _, size := range []struct {
		name  string
		scale int
	}{{"1x", 1}, {"10x", 10}} {
		s := b.shape
		s.pods, s.registered = s.pods/2, s.pods-s.pods/2
		s.services, s.clients, s.churnRate = s.services*size.scale, s.clients*size.scale, s.churnRate*size.scale
		if size.scale > 1 {
			s.churnTime = s.longChurnTime
		}
		b.scope(func(t lab.T) {
			c := startCluster(t, newWorkload(s))
			registry, how := lab.StartEtcd(t), c.setup()
			register(t, connectEtcd(t, registry.URL), c.workload)
			how.sources = append(how.sources, "--etcdEndpoints", registry.URL)
			b.measure(b.pilotd, c.workload, c, how, results.column(size.name), endpointScenarios)
		})
	}
}

// streams has ten times the services, and a hundred times the clients.
func (b *bench) streams(t lab.T) {
	s := b.shape
	s.services, s.clients = s.services*10, s.clients*100
	title := fmt.Sprintf("%d streams, %d to a connection", s.clients, streamsPerConnection(t, s.clients))
	c := startCluster(t, newWorkload(s))
	limited := b.pilotd
	limited.env = []string{"GOMEMLIMIT=3686MiB"} // what pilotd gives itself in a container of 4 GiB
	b.measure(limited, c.workload, c, c.setup(), b.newTable(title).column(b.pilotd.name), endpointScenarios)
}

// fanOut has no Kubernetes: both servers watch one etcd, and clients ask only for endpoints.
func (b *bench) fanOut(t lab.T) {
	s := b.shape
	s.pods, s.hotPods, s.registered = 0, 0, s.pods
	s.churnRate, s.churnTime = s.churnRate*10, s.churnTime/2
	w := newWorkload(s)
	for hot := w.hot(); len(hot.registered) < b.shape.hotPods; {
		hot.registered = append(hot.registered, w.newIP())
	}
	server := lab.StartEtcd(t)
	etcd := connectEtcd(t, server.URL)
	register(t, etcd, w)
	move := func(svc *service) (string, write) {
		i := w.random.IntN(len(svc.registered))
		svc.registered[i] = w.newIP()
		put := registration(svc, i, svc.registered[i])
		return svc.registered[i].String(), func(ctx context.Context) error {
			_, err := etcd.Do(ctx, put)
			return err
		}
	}
	for _, delta := range []bool{false, true} {
		results := b.newTable(map[bool]string{false: "EDS fan-out, state of the world", true: "EDS fan-out, delta"}[delta])
		results.compare = true
		how := setup{style: style{first: lab.EDS, delta: delta}, sources: []string{"--etcdEndpoints", server.URL}}
		for _, s := range []subject{b.pilotd, linearCache(t)} {
			b.measure(s, w, nil, how, results.column(s.name), func(tr trial) {
				var all latencies
				cpu := tr.spending(func() { all = tr.steadily(move, func(string) {}) })
				tr.column.addTime("churn: CPU per change", cpu/time.Duration(len(all)))
				tr.changeHot(move)
			})
		}
	}
}

// secureOptions gives each client a token of its namespace, and the mesh's root.
func (c *cluster) secureOptions(t lab.T) func(int) []grpc.DialOption {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.api.Namespace(t, "istio-system").MeshRoot())
	transport := credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: "istiod.istio-system.svc"})
	options := make([][]grpc.DialOption, c.clients)
	for i := range options {
		token := c.api.Namespace(t, c.services[i%c.namespaces].namespace).Token("default", "istio-ca")
		options[i] = []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithPerRPCCredentials(bearer(token))}
	}
	return func(i int) []grpc.DialOption { return options[i] }
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }
