package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// clusterPair is one namespace in two clusters, each with a backend of "echo".
// The local one also holds the secrets, so tests do not see one another's.
type clusterPair struct {
	t             *testing.T
	local, remote *lab.Namespace
	near, far     *lab.Backend
	// relay leads to the remote API server.
	relay *lab.Relay
}

func newClusterPair(t *testing.T) *clusterPair {
	t.Helper()
	p := &clusterPair{t: t, local: lab.NewNamespace(t), near: lab.StartBackend(t, "near"), far: lab.StartBackend(t, "far")}
	p.remote = lab.SecondCluster(t).Namespace(t, p.local.Name)
	p.relay = lab.StartRelay(t, p.remote.Cluster.Addr)
	p.local.Deploy("echo", p.near)
	p.remote.Deploy("echo", p.far)
	return p
}

func (p *clusterPair) newPilot(flags ...string) *lab.Pilot {
	return p.local.NewPilot("", append([]string{"--namespace", p.local.Name, "--clusterID", "east"}, flags...)...)
}

// start returns a ready pilotd and a client of "echo".
func (p *clusterPair) start(flags ...string) (*lab.Pilot, *lab.Client) {
	p.t.Helper()
	pilot := p.newPilot(flags...)
	pilot.Start()
	return pilot, pilot.Dial(p.t, p.local.Target("echo"))
}

// kubeconfig reaches the remote cluster through a relay. An empty token is the administrator's.
func (p *clusterPair) kubeconfig(via *lab.Relay, token string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.remote.Cluster.Kubeconfig(p.t, lab.Access{Addr: via.Addr, Token: token}))
	lab.Must(p.t, err)
	return string(data)
}

// putSecret takes pairs of a cluster id and its kubeconfig.
func (p *clusterPair) putSecret(name string, pairs ...string) {
	p.t.Helper()
	var data []string
	for pair := range slices.Chunk(pairs, 2) {
		data = append(data, fmt.Sprintf("%q: %q", pair[0], base64.StdEncoding.EncodeToString([]byte(pair[1]))))
	}
	p.local.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %q, labels: {istio/multiCluster: "true"}}, data: {%s}}`,
		name, strings.Join(data, ", ")))
}

// putWest sets the secret "west" to a credential for the cluster "west".
func (p *clusterPair) putWest(token string) {
	p.t.Helper()
	p.putSecret("west", "west", p.kubeconfig(p.relay, token))
}

// rotate changes the secret "west", and waits until pilotd has taken the change over.
func (p *clusterPair) rotate(pilot *lab.Pilot, kubeconfig string) {
	p.t.Helper()
	const message = "changed to a new credential"
	before := strings.Count(pilot.Log(), message)
	p.putSecret("west", "west", kubeconfig)
	expectNumber(p.t, "rotations", float64(before+1), func() float64 { return float64(strings.Count(pilot.Log(), message)) })
}

const (
	endpointResources = "services, endpointslices, pods, nodes, namespaces"
	readerResources   = endpointResources + ", workloadentries"
)

// grantToken gives a service account exactly these rights, and returns a token for it.
func grantToken(ns *lab.Namespace, account, verbs, resources string) string {
	ns.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s-%[2]s},
 rules: [{apiGroups: ["*"], verbs: [%[3]s], resources: [%[4]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s-%[2]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-%[2]s},
 subjects: [{kind: ServiceAccount, namespace: %[1]s, name: %[2]s}]}`, ns.Name, account, verbs, resources))
	return ns.Token(account)
}

// putRemoteVM adds a WorkloadEntry to the remote cluster that "echo" selects.
func (p *clusterPair) putRemoteVM(b *lab.Backend) {
	p.t.Helper()
	p.remote.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {name: %s}, spec: {address: %q, labels: {app: echo}}}`,
		b.Name, b.IP()))
}

type clusterRow struct {
	ID, SecretName, SyncStatus, LastError string
	Up, Rotating                          bool
	StaleSeconds                          float64
}

// expectCluster waits until a row of /debug/clusterz passes a check.
func expectCluster(t *testing.T, pilot *lab.Pilot, id string, check func(clusterRow) bool) {
	t.Helper()
	lab.Eventually(t, func() error {
		var rows []clusterRow
		pilot.GetJSON("/debug/clusterz", &rows)
		if !slices.ContainsFunc(rows, func(row clusterRow) bool { return row.ID == id && check(row) }) {
			return fmt.Errorf("cluster %s is not as expected in %+v", id, rows)
		}
		return nil
	})
}

func hasSyncStatus(status string) func(clusterRow) bool {
	return func(row clusterRow) bool { return row.SyncStatus == status }
}

func expectNumber(t *testing.T, what string, want float64, get func() float64) {
	t.Helper()
	lab.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s = %v, want %v", what, got, want)
		}
		return nil
	})
}

func expectGauge(t *testing.T, pilot *lab.Pilot, want float64, name string, labels ...string) {
	t.Helper()
	expectNumber(t, fmt.Sprint(name, labels), want, func() float64 { return pilot.Metric(name, labels...) })
}

func expectConnections(t *testing.T, relay *lab.Relay, want int) {
	t.Helper()
	expectNumber(t, "connections to the remote cluster", float64(want), func() float64 { return float64(relay.Connections()) })
}

// expectAbsent waits until a page no longer holds a text.
func expectAbsent(t *testing.T, pilot *lab.Pilot, path, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if _, body := pilot.Get(path); strings.Contains(body, text) {
			return fmt.Errorf("%s still holds %s:\n%s", path, text, body)
		}
		return nil
	})
}

// watchEcho subscribes to the endpoints of "echo", and waits for exactly these.
func (p *clusterPair) watchEcho(pilot *lab.Pilot, backends ...*lab.Backend) *lab.XDS {
	p.t.Helper()
	watcher := pilot.XDS(p.t, lab.XDSOptions{})
	watcher.Subscribe(lab.EDS, lab.ClusterName(p.local.Host("echo")))
	p.expectEcho(watcher, backends...)
	return watcher
}

func (p *clusterPair) expectEcho(watcher *lab.XDS, backends ...*lab.Backend) {
	p.t.Helper()
	var addresses []string
	for _, b := range backends {
		addresses = append(addresses, b.Addr())
	}
	watcher.ExpectEndpoints(lab.ClusterName(p.local.Host("echo")), addresses...)
}

// expectNeverLost checks that every response so far held these backends.
func (p *clusterPair) expectNeverLost(watcher *lab.XDS, backends ...*lab.Backend) {
	p.t.Helper()
	for i, response := range watcher.Responses(lab.EDS) {
		addresses := response.Addresses(lab.ClusterName(p.local.Host("echo")))
		for _, b := range backends {
			if !slices.Contains(addresses, b.Addr()) {
				p.t.Errorf("response %d lacks %s: %v", i, b.Name, addresses)
			}
		}
	}
}
