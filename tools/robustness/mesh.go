package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const (
	namespace = "shop"
	// services is two for each source, which is their home and never empty. One of the two also has endpoints in the others.
	services = 2 * int(sources)
	// filedHost is a service that only a file defines.
	filedHost = "filed.example.com"
)

// The first replica is never killed, so that it shows what the whole run leaks. The second may start into an outage.
const (
	lasting = iota
	mortal
)

// mesh is the system under test. One goroutine changes it, so a seed gives one order of steps.
type mesh struct {
	t      lab.T
	random *rand.Rand

	clusters [etcd]cluster
	etcd     *lab.EtcdCluster
	replicas [2]*lab.Pilot
	services [services]*service

	entryFile, policyFile     *configFile
	filePolicy, clusterPolicy policy
	vault                     *lab.Namespace
	clusterPolicyName         string
}

type cluster struct {
	*lab.Namespace
	// link is how the replicas reach the API server. Writes go around it.
	link *lab.Relay
}

type service struct {
	name string
	// spread is false for a service that has endpoints only at home.
	spread bool
	history
	current [sources][]netip.Addr
}

func (s *service) host() string { return s.name + "." + namespace + ".svc.cluster.local" }

func startMesh(t lab.T, seed uint64) *mesh {
	m := &mesh{t: t, random: rand.New(rand.NewPCG(seed, 0)), etcd: lab.StartEtcdCluster(t, lab.EtcdOptions{})}
	// Every address that was ever an endpoint answers, so only pilotd can make a call fail.
	lab.StartBackendAt(t, "any", lab.Port, netip.IPv4Unspecified())
	for i := range m.clusters {
		api := lab.StartAPIServer(t)
		api.InstallIstioCRDs(t)
		m.clusters[i] = cluster{api.Namespace(t, namespace), lab.StartRelay(t, api.Addr)}
	}
	for i := range m.services {
		svc := &service{name: fmt.Sprint("echo-", i), spread: i < int(sources), history: history{home: source(i) % sources}}
		m.services[i] = svc
		for in, c := range m.clusters {
			if svc.spread || svc.home == source(in) {
				c.Put(lab.Service{Name: svc.name})
			}
		}
		for in := range sources {
			m.churn(svc, in)
		}
	}
	m.rotateSecret()
	local := m.clusters[east]
	dir := m.startConfig()
	for i := range m.replicas {
		// The lasting replica waits for every source, so that its clients may expect all of them.
		timeout := []string{lasting: "0", mortal: "500ms"}[i]
		m.replicas[i] = lab.StartPilot(t, append(m.etcd.Flags(),
			"--kubeconfig", local.Cluster.Kubeconfig(t, lab.Access{Addr: local.link.Addr}), "--clusterID", east.String(),
			"--namespace", namespace, "--ackTimeout", "5s", "--configDir", dir, "--remoteClusterTimeout", timeout)...)
	}
	return m
}

// startConfig writes the first policies and the config folder, and returns its path.
func (m *mesh) startConfig() string {
	dir := m.t.TempDir()
	m.entryFile = &configFile{t: m.t, path: filepath.Join(dir, "entry.yaml")}
	m.entryFile.save(fmt.Sprintf(`apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: filed, namespace: %s}
spec: {hosts: [%s], ports: [{number: %d, name: grpc, protocol: GRPC}], resolution: STATIC, endpoints: [{address: %q}]}
`, namespace, filedHost, lab.Port, lab.NewIP(lab.IPv4)))
	m.policyFile = &configFile{t: m.t, path: filepath.Join(dir, "policy.yaml")}
	m.filePolicy.header, m.clusterPolicy.header = "x-file", "x-cluster"
	m.vault = m.clusters[east].Cluster.Namespace(m.t, guarded)
	m.editFilePolicy()
	m.editClusterPolicy()
	return dir
}

// churn drops some of a service's oldest endpoints in one source, and mostly adds a new one.
func (m *mesh) churn(svc *service, in source) {
	old := svc.current[in]
	next := append([]netip.Addr{}, old[m.random.IntN(len(old)+1):]...)
	if in == svc.home || svc.spread && m.random.IntN(4) > 0 {
		next = append(next, lab.NewIP(lab.IPv4))
	}
	svc.current[in] = next
	var addresses []string
	slice := lab.EndpointSlice{Name: svc.name, Service: svc.name}
	for _, ip := range next {
		addresses = append(addresses, netip.AddrPortFrom(ip, lab.Port).String())
		slice.Endpoints = append(slice.Endpoints, lab.Endpoint{IP: ip})
	}
	svc.record(in, addresses)
	if in != etcd {
		m.clusters[in].Put(slice)
		return
	}
	key := func(ip netip.Addr) string {
		return fmt.Sprint("/pilotd/v1/endpoints/", namespace, "/", svc.name, "/", lab.Port, "/", ip)
	}
	ops := map[netip.Addr]clientv3.Op{}
	for _, ip := range old {
		ops[ip] = clientv3.OpDelete(key(ip))
	}
	for i, ip := range next {
		ops[ip] = clientv3.OpPut(key(ip), addresses[i])
	}
	m.etcd.Do(slices.Collect(maps.Values(ops))...)
}

// editRules changes a service's routes and balancer.
func (m *mesh) editRules(svc *service) {
	m.clusters[east].Apply(fmt.Sprintf(`
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: %[1]s}
spec: {hosts: [%[1]s], http: [{timeout: %[2]ds, retries: {attempts: 0}, route: [{destination: {host: %[1]s}}]}]}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: %[1]s}
spec: {host: %[1]s, trafficPolicy: {loadBalancer: {simple: %[3]s}}}`,
		svc.name, 30+m.random.IntN(30), []string{"ROUND_ROBIN", "LEAST_REQUEST"}[m.random.IntN(2)]))
}

// rotateSecret gives the remote cluster's kubeconfig other bytes, which makes a new connection.
func (m *mesh) rotateSecret() {
	remote := m.clusters[west]
	kubeconfig, err := os.ReadFile(remote.Cluster.Kubeconfig(m.t, lab.Access{Addr: remote.link.Addr}))
	lab.Must(m.t, err)
	kubeconfig = fmt.Appendf(kubeconfig, "# %d\n", m.random.Uint64())
	m.clusters[east].Apply(fmt.Sprintf(
		`{apiVersion: v1, kind: Secret, metadata: {name: west, labels: {istio/multiCluster: "true"}}, data: {west: %q}}`,
		base64.StdEncoding.EncodeToString(kubeconfig)))
}
