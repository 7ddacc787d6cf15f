package main

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// onDemand measures one real Envoy, which calls the first few services through capture rules.
func (b *bench) onDemand(t lab.T) {
	captureClusterIPs(t, b.pilotd.path)
	called := b.shape.others + 1
	results := b.newTable(fmt.Sprint("An Envoy that calls ", called, " services"))
	for _, services := range []int{called, 5 * b.shape.services} {
		b.scope(func(t lab.T) {
			s := b.shape
			s.captured = true
			s.services, s.namespaces, s.hotPods, s.clients = services, min(s.namespaces, services), s.pods, 0
			w := newWorkload(s)
			for _, svc := range w.services[:called] {
				svc.startBackends(t)
			}
			c := startCluster(t, w)
			caller := demandTrial{running: b.pilotd.start(t, c.setup().sources...), cluster: c, called: called}
			b.measureCaller(caller, true, results.column(fmt.Sprint("on demand, of ", services)))
			if services > called {
				b.measureCaller(caller, false, results.column(fmt.Sprint("whole mesh, of ", services)))
			}
		})
	}
}

const capturedIPs = "10.97.0.0/16"

// captureClusterIPs changes only the lab's own network namespace. The bridge leads nowhere, and is there to give them a route.
func captureClusterIPs(t lab.T, pilotd string) {
	for _, command := range [][]string{
		{lab.FindTool(t, "ip"), "link", "add", "services", "up", "type", "bridge"},
		{lab.FindTool(t, "ip"), "address", "add", strings.Replace(capturedIPs, ".0/", ".1/", 1), "dev", "services"},
		{pilotd, "capture", "--includeInboundPorts=", "--includeOutboundIPRanges=" + capturedIPs},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v: %s", command, err, output)
		}
	}
}

func (s *service) startBackends(t lab.T) {
	var ips []netip.Addr
	for i := range s.pods {
		s.pods[i].ip = lab.NewIP(lab.IPv4)
		ips = append(ips, s.pods[i].ip)
	}
	lab.StartBackendAt(t, s.name, uint16(s.port), ips...)
}

// demandTrial is a pilotd with its mesh.
type demandTrial struct {
	running
	cluster *cluster
	called  int
}

func (b *bench) measureCaller(tr demandTrial, onDemand bool, into *column) {
	for range b.shape.starts - 1 {
		b.scope(func(t lab.T) { tr.startCaller(t, onDemand, into) })
	}
	b.scope(func(t lab.T) {
		envoy, admin := tr.startCaller(t, onDemand, into)
		for _, what := range []string{"a service's first call", "a later call, on a new connection"} {
			for i := range tr.called {
				into.addTime(what, tr.call(t, i))
			}
		}
		envoy.settle()
		into.add("Envoy's resident memory", mebibytes, envoy.memory("VmRSS"))
		before := bytesFromPilotd(t, admin)
		tr.changeOthers(t)
		envoy.settle()
		into.add("what it is sent as other services change", byteCount, bytesFromPilotd(t, admin)-before)
		into.complete = !t.Failed()
	})
}

func (tr demandTrial) startCaller(t lab.T, onDemand bool, into *column) (envoy running, admin string) {
	c := &client{fleet: &fleet{workload: tr.cluster.workload, style: envoys}}
	c.service, c.pod = tr.cluster.sidecarPod(0)
	node, sds, admin := c.describe(), serveSecrets(t), lab.NewAddr()
	node.Metadata.Fields["ON_DEMAND"] = structpb.NewStringValue(fmt.Sprint(onDemand))
	tr.settle()
	started := time.Now()
	envoy = startSidecar(t, node, admin, tr.plain, sds)
	for _, err := fetch("http://" + admin + "/ready"); err != nil; _, err = fetch("http://" + admin + "/ready") {
		if time.Sleep(2 * time.Millisecond); time.Since(started) > patience {
			t.Fatalf("Envoy is not ready: %v", err)
		}
	}
	into.addTime("from Envoy's start until it is ready", time.Since(started))
	return envoy, admin
}

// call gets one try, on a connection of its own.
func (tr demandTrial) call(t lab.T, index int) time.Duration {
	svc := tr.cluster.services[index]
	conn, err := grpc.NewClient(fmt.Sprint("passthrough:///", clusterIP(index, true), ":", svc.port), append(plaintext(0), grpc.WithNoProxy(), grpc.WithAuthority(svc.target()))...)
	lab.Must(t, err)
	client, started := lab.NewClient(t, conn), time.Now()
	defer client.Close()
	if name, err := client.Call(); err != nil || name != svc.name {
		t.Errorf("a call to %s was answered by %q: %v", svc.name, name, err)
	}
	return time.Since(started)
}

// changeOthers moves an endpoint and edits a route of services that are not called, and adds one.
func (tr demandTrial) changeOthers(t lab.T) {
	c := tr.cluster
	for _, svc := range c.services[tr.called:min(2*tr.called, len(c.services))] {
		_, move := c.moveEndpoint(svc)
		lab.Must(t, move(t.Context()))
		route := fmt.Sprintf("{hosts: [%s], http: [{name: r%d, route: [{destination: {host: %[1]s}}]}]}", svc.name, c.serial)
		lab.Must(t, c.writeRule("VirtualService", "virtualservices", svc.namespace, route)(t.Context()))
	}
	added := &service{name: fmt.Sprint("added-", c.serial), namespace: c.hot().namespace, port: c.hot().port}
	_, err := c.storage.Do(t.Context(), c.storeService(added, len(c.services)+c.serial%1000))
	lab.Must(t, err)
	tr.settle()
}

func bytesFromPilotd(t lab.T, admin string) (count float64) {
	page, err := fetch("http://" + admin + "/stats?filter=^cluster.xds-grpc.upstream_cx_rx_bytes_total$")
	lab.Must(t, err)
	_, value, _ := strings.Cut(string(page), ":")
	_, err = fmt.Sscan(value, &count)
	lab.Must(t, err)
	return count
}
