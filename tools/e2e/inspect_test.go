package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// askServer runs a command against a pilotd, through a relay as a port-forward is.
func askServer(t *testing.T, pilot *lab.Pilot, args ...string) lab.Result {
	t.Helper()
	return lab.RunPilotd(t, append(args, "--server", lab.StartRelay(t, pilot.MonitoringAddr).Addr)...)
}

// expectLines waits until each pattern matches a line of a command's output. In a pattern, "…" is any text.
func expectLines(t *testing.T, run func() lab.Result, patterns ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		result := run()
		for _, pattern := range patterns {
			if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*")).MatchString(result.Stdout + result.Stderr) {
				return fmt.Errorf("no line has %q in:\n%s%s", pattern, result.Stdout, result.Stderr)
			}
		}
		return nil
	})
}

func TestExplainAgreesWithWhereCallsGo(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	near, far, sick, old := lab.StartBackend(t, "near"), lab.StartBackend(t, "far"), lab.StartBackend(t, "sick"), lab.StartBackend(t, "old")
	here, there := ns.Name+"-here", ns.Name+"-there"
	ns.Put(lab.Node{Name: here, Region: "r", Zone: "a"}, lab.Node{Name: there, Region: "r", Zone: "b"},
		lab.Service{Name: "echo"}, lab.Pod{Name: "web-0", Node: here})
	slice := lab.EndpointSlice{Name: "echo", Service: "echo"}
	for _, b := range []*lab.Backend{near, far, sick, old} {
		pod := lab.Pod{Name: b.Name, IPs: b.IPs, Node: here, Labels: map[string]string{"new": fmt.Sprint(b != old)}}
		if b == far {
			pod.Node = there
		}
		ns.Put(pod)
		slice.Endpoints = append(slice.Endpoints, lab.Endpoint{IP: b.IP(), Pod: b.Name, Unready: b == sick})
	}
	ns.Put(slice)
	ns.Apply(meshObject("DestinationRule", ns.Name+"/echo",
		`host: echo, subsets: [{name: new, labels: {new: "true"}}], trafficPolicy: {loadBalancer: {localityLbSetting: {enabled: true}}}`) +
		meshObject("DestinationRule", ns.Name+"/wide", fmt.Sprintf(`host: "*.%s.svc.cluster.local"`, ns.Name)) +
		echoRoutesIn(ns.Name, "a-first", "timeout: 2s, "+toSubset("new")) + echoRoutesIn(ns.Name, "b-second", toSubset("gone")))
	pilot := ns.StartPilot()
	pilot.DialAs(t, ns.Target("echo"), bootstrap.Options{Name: "web-0", Namespace: ns.Name}).Expect(near)

	explain := func(args ...string) func() lab.Result {
		return func() lab.Result { return askServer(t, pilot, append([]string{"explain"}, args...)...) }
	}
	expectLines(t, explain("xds:///echo:7070", "--as", ns.Name+"/web-0"),
		"Client…pod web-0…locality r/a", "Routed by…a-first", "Not by…b-second…comes first", "any call…timeout 2s", "100%  outbound|7070|new|",
		"Set by…/echo", "Not by…/wide…less specific", near.Addr()+"…Kubernetes/Kubernetes…priority 0, weight 1", far.Addr()+"…r/b…priority 1",
		sick.Addr()+"…none: it is not ready", old.Addr()+"…none: it lacks the subset's labels")
	expectLines(t, explain("xds://mesh/echo", "-n", ns.Name, "--locality", "r/b"), far.Addr()+"…priority 0", near.Addr()+"…priority 1")

	var explanation struct {
		Clusters []struct {
			Endpoints []struct{ Address, LeftOut string }
		}
	}
	lab.Must(t, json.Unmarshal([]byte(explain(ns.Target("echo"), "-o", "json")().Stdout), &explanation))
	if len(explanation.Clusters) != 1 || len(explanation.Clusters[0].Endpoints) != 4 {
		t.Errorf("the JSON form holds %+v", explanation)
	}
	for want, args := range map[string][]string{
		`did you mean "echo.` + ns.Name + `"`: {"ecko." + ns.Name + ":7070"},
		"name one of the ports…7070":          {"echo." + ns.Name + ":1"},
		"has no pod nobody":                   {"echo", "--as", "nobody", "-n", ns.Name},
	} {
		if expectLines(t, explain(args...), want); explain(args...)().ExitCode != 1 {
			t.Errorf("explain %v did not exit with 1", args)
		}
	}

	proxy := "?proxyID=web-0." + ns.Name
	pilot.ExpectBody("/debug/config_dump"+proxy, `"lds"`, `"virtualHosts"`, `"edsClusterConfig"`, near.IP().String())
	pilot.ExpectBody("/debug/edsz"+proxy, `"clusterName"`, far.IP().String())
	pilot.ExpectBody("/debug/endpointz", ns.Target("echo"), sick.Addr())
	pilot.ExpectBody("/debug/registryz", `"hostname": "`+ns.Host("echo"))
	pilot.ExpectBody("/debug/configz", `"name": "a-first"`, `"timeout": "2s"`)
	if status, _ := pilot.Get("/debug/config_dump?proxyID=nobody.nowhere"); status != http.StatusNotFound {
		t.Errorf("config_dump of an unknown client: %d", status)
	}
}

func echoRoutesIn(namespace, name, route string) string {
	return meshObject("VirtualService", namespace+"/"+name, "hosts: [echo], "+httpRoutes(route))
}

func TestStatusShowsWhatIsWrong(t *testing.T) {
	t.Parallel()
	m := newRuleMesh(t)
	etcd := lab.StartEtcd(t)
	dir := t.TempDir()
	saveFile(t, dir+"/mesh.yaml", m.service, echoRoutes(toSubset("gone")))
	pilot := lab.StartPilot(t, "--configDir", dir, "--etcdEndpoints", etcd.URL)
	status := func() lab.Result { return askServer(t, pilot, "status") }
	expectLines(t, status, "is ready", "Etcd/Kubernetes…up", "folder…up", "0 streams", "error…subset…gone")

	picky := pilot.XDS(t, lab.XDSOptions{})
	picky.Reject(lab.CDS, "no \x1b[31mgood")
	picky.Subscribe(lab.CDS)
	link := lab.StartRelay(t, pilot.GRPCAddr)
	slow := (&lab.Pilot{GRPCAddr: link.Addr}).XDS(t, lab.XDSOptions{})
	slow.ExpectEndpoints(subsetCluster(""), m.v1.Addr(), m.v2.Addr(), m.v3.Addr())
	m.serve(versioned(m.v1, ""))
	saveFile(t, dir+"/mesh.yaml", m.service)
	slow.ExpectEndpoints(subsetCluster(""), m.v1.Addr())
	lab.Eventually(t, func() error {
		if got := pilot.Metric("pilotd_change_to_ack_seconds", "type=eds"); got != 1 {
			return fmt.Errorf("%v changes were timed; the first answer is none, and the edit is one", got)
		}
		return nil
	})
	link.Hang()
	m.serve(versioned(m.v2, ""))
	saveFile(t, dir+"/mesh.yaml", m.service)
	etcd.Stop()
	expectLines(t, status, "Etcd/Kubernetes…stale for", picky.NodeID()+`…rejected cds: no \u001b[31mgood`, slow.NodeID()+"…has not answered eds")

	if result := askServer(t, pilot, "status", "-o", "json"); !json.Valid([]byte(result.Stdout)) || !strings.Contains(result.Stdout, `"rejection"`) {
		t.Errorf("the JSON form is %s%s", result.Stdout, result.Stderr)
	}
	expectLines(t, func() lab.Result { return lab.RunPilotd(t, "status", "--server", lab.NewAddr()) }, "cannot reach pilotd…port-forward")
}
