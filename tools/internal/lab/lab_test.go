package lab

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/pilotd/pilotd/tools/internal/echo"
)

func TestMain(m *testing.M) { Main(m) }

func TestBackendAnswersOnEachFamily(t *testing.T) {
	t.Parallel()
	b := StartBackend(t, "a", IPv4, IPv6)
	for _, addr := range []string{b.Addr(), "[" + b.IPs[1].String() + "]:7070"} {
		conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
		Must(t, err)
		if name, err := echo.Call(t.Context(), conn); name != "a" {
			t.Errorf("%s answered %q, %v", addr, name, err)
		}
		conn.Close()
	}
}

func TestRelayHangsCutsAndRestores(t *testing.T) {
	t.Parallel()
	etcd := StartEtcd(t)
	relay := StartRelay(t, strings.TrimPrefix(etcd.URL, "http://"))
	health := "http://" + relay.Addr + "/health"
	held := func() <-chan error {
		connections := func(want int) {
			Eventually(t, func() error {
				if relay.Connections() != want {
					return errors.New("the relay has the wrong number of connections")
				}
				return nil
			})
		}
		connections(0)
		relay.Hang()
		result := make(chan error, 1)
		go func() { result <- httpOK(health) }()
		connections(1)
		return result
	}

	result := held()
	relay.Cut()
	if <-result == nil || httpOK(health) == nil {
		t.Error("a request passed a hung or cut relay")
	}
	result = held()
	relay.Restore()
	Must(t, <-result)

	etcd.Stop()
	if httpOK(health) == nil {
		t.Error("a stopped etcd answered")
	}
	etcd.Start(t)
	Must(t, httpOK(health))
}

func TestClusterKeepsObjectsAcrossRestart(t *testing.T) {
	t.Parallel()
	cluster := StartAPIServer(t)
	ns := cluster.Namespace(t, "shop")
	a, b := StartBackend(t, "a", IPv4, IPv6), StartBackend(t, "b", IPv4, IPv6)
	ns.Put(Node{Name: "n", Zone: "z"})
	ns.Deploy("echo", a, b)
	ns.Deploy("echo", b)
	token := ns.Token("nobody")
	cluster.Stop()
	cluster.Start(t)

	var pods corev1.PodList
	Must(t, cluster.do(http.MethodGet, "/api/v1/namespaces/shop/pods", nil, &pods))
	if len(pods.Items) != 1 || pods.Items[0].Status.PodIP != b.IP().String() {
		t.Errorf("pods = %v, want only b with its status", pods.Items)
	}
	var slice discoveryv1.EndpointSlice
	Must(t, cluster.do(http.MethodGet, "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices/echo-ipv6", nil, &slice))
	if len(slice.Endpoints) != 1 || slice.Endpoints[0].Addresses[0] != b.IPs[1].String() {
		t.Errorf("endpoints = %v, want only b", slice.Endpoints)
	}
	nobody := APIServer{Addr: cluster.Addr, client: cluster.client, adminToken: token}
	if err := nobody.do(http.MethodGet, "/api/v1/pods", nil, nil); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("an account without a role listed pods: %v, want 403", err)
	}
}
