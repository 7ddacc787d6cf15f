//go:build node && linux

package node

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// users gives each pod's security context and its application's. The agent runs as the pod's user, or else as 65532.
var users = map[string]struct{ pod, app string }{
	"own-user":       {"", "runAsUser: 1000, runAsGroup: 1000"},
	"own-user-group": {"fsGroup: 3000", "runAsUser: 2000, runAsGroup: 2000"},
	"pod-user":       {"runAsUser: 4000, runAsGroup: 4000", ""},
	"root-group":     {"runAsUser: 0, fsGroup: 5000", ""},
}

// Without capabilities, even root is held to a file's mode.
const server = `{apiVersion: v1, kind: Pod,
	metadata: {name: %[1]s, namespace: shop, labels: {app: echo}, annotations: {inject.istio.io/templates: grpc-agent}},
	spec: {securityContext: {%[2]s}, containers: [{name: app, image: "smoke:sample", args: [serve, ":7070", %[1]s],
		securityContext: {capabilities: {drop: [ALL]}, %[3]s}, readinessProbe: {tcpSocket: {port: 7070}, timeoutSeconds: 10}}]}}`

// The steps share one guest, since it takes minutes to boot, and each starts from what the last one left.
func TestOnARealKubelet(t *testing.T) {
	c := startCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T, *cluster)
	}{
		{"install", install},
		{"pods of different users call each other", callEachOther},
		{"plaintext is refused", refusePlaintext},
		{"the canary sample ends", runCanary},
		{"sidecars call each other", runSidecars},
		{"upgrade", upgrade},
		{"another user reads grpc-simple's bootstrap", readSimpleBootstrap},
		{"plaintext is answered without STRICT", liftStrict},
		{"pilotd follows its MeshConfig", moveRootNamespace},
		{"uninstall", uninstall},
		{"the stand-in makes the same volumes", compareVolumes},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, c) }) {
			return
		}
	}
}

const chart = "dist/pilotd-0.0.0-gnode.tgz"

// badRoute passes the CRD's own schema.
const badRoute = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: bad, namespace: default},
	spec: {hosts: [echo], http: [{match: [{uri: {regex: "("}}], route: [{destination: {host: echo}}]}]}}`

func install(t *testing.T, c *cluster) {
	c.helm(t, "install", "pilotd", built(t, chart), "--create-namespace", "--set=injection.envoyImage="+envoyImage)
	// With no retry: once Helm returns, the API server must reach and trust the webhooks.
	if err := c.tryApply(t, badRoute); err == nil || !strings.Contains(err.Error(), "denied the request") {
		t.Errorf("an invalid route gave %v, want the webhook's refusal", err)
	}
	c.kubectl(t, "apply", "--filename", lab.InModule("manifests/samples/shop.yaml"))
	c.kubectl(t, "wait", "--namespace=shop", "serviceaccount/default", "--for=create", timeout)
}

func callEachOther(t *testing.T, c *cluster) {
	for name, security := range users {
		c.apply(t, fmt.Sprintf(server, name, security.pod, security.app))
	}
	c.kubectl(t, "wait", "--namespace=shop", "pods", "--all", "--for=condition=Ready", timeout)
	for name := range users {
		call(t, c, name, slices.Sorted(maps.Keys(users))...)
	}
}

// call runs smoke in a pod's application container. That succeeds once each of the servers has answered over TLS.
func call(t *testing.T, c *cluster, from string, servers ...string) {
	t.Helper()
	t.Log(c.kubectl(t, append([]string{"exec", "--namespace=shop", from, "--container=app", "--",
		"smoke", "-timeout=5m", "call", "xds:///echo.shop.svc.cluster.local:7070"}, servers...)...))
}

func refusePlaintext(t *testing.T, c *cluster) {
	for name := range users {
		if err := callInPlaintext(t.Context(), serverAddr(t, c, name)); status.Code(err) != codes.Unavailable {
			t.Errorf("a plaintext call to %s gave %v, want Unavailable", name, err)
		}
	}
}

// The Job ends only if the kubelet stops its agent.
func runCanary(t *testing.T, c *cluster) {
	c.kubectl(t, "apply", "--filename", lab.InModule("manifests/samples/canary"))
	t.Log(c.jobOutput(t, "shop", "call-canary"))
	c.kubectl(t, "delete", "--filename", lab.InModule("manifests/samples/canary"))
}

// A new flag replaces every replica, so the running agents must find the new ones.
func upgrade(t *testing.T, c *cluster) {
	old := strings.Fields(c.kubectl(t, "get", "--namespace=istio-system", "pods", "--output=name"))
	c.helm(t, "upgrade", "pilotd", built(t, chart), "--set=plaintext=true")
	c.kubectl(t, append([]string{"wait", "--namespace=istio-system", "--for=delete", timeout}, old...)...)
	call(t, c, "own-user", "own-user-group")
}

func readSimpleBootstrap(t *testing.T, c *cluster) {
	c.apply(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: simple, namespace: shop}, spec: {template: {
		metadata: {annotations: {inject.istio.io/templates: grpc-simple}},
		spec: {restartPolicy: Never, containers: [{name: app, image: "pilotd:node", securityContext: {runAsUser: 1000},
			args: [probe, bootstrap, /var/lib/grpc/data/bootstrap.json]}]}}}}`)
	c.jobOutput(t, "shop", "simple")
}

func liftStrict(t *testing.T, c *cluster) {
	c.kubectl(t, "delete", "--namespace=shop", "peerauthentication/default")
	awaitPlaintext(t, c, codes.OK)
}

// The policy holds for the whole mesh only once pilotd has read the file that the kubelet replaces.
func moveRootNamespace(t *testing.T, c *cluster) {
	c.apply(t, "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: mesh, namespace: default}, spec: {mtls: {mode: STRICT}}}")
	c.helm(t, "upgrade", "pilotd", built(t, chart), "--reset-then-reuse-values", "--set=meshConfig.rootNamespace=default")
	awaitPlaintext(t, c, codes.Unavailable)
}

func uninstall(t *testing.T, c *cluster) {
	c.helm(t, "uninstall", "pilotd")
	c.kubectl(t, "delete", "namespace/shop", timeout)
}

// awaitPlaintext calls each pod from the lab without TLS, until the call ends with the code.
func awaitPlaintext(t *testing.T, c *cluster, want codes.Code) {
	t.Helper()
	for name := range users {
		addr := serverAddr(t, c, name)
		var last error
		err := wait.PollUntilContextTimeout(c.alive, time.Second, patience, true, func(ctx context.Context) (bool, error) {
			last = callInPlaintext(ctx, addr)
			return status.Code(last) == want, nil
		})
		if err != nil {
			t.Fatalf("a plaintext call to %s gave %v, want %s", name, last, want)
		}
	}
}

func serverAddr(t *testing.T, c *cluster, pod string) string {
	t.Helper()
	return net.JoinHostPort(c.kubectl(t, "get", "--namespace=shop", "pod", pod, "--output=jsonpath={.status.podIP}"), "7070")
}

func callInPlaintext(ctx context.Context, addr string) error {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = echo.Call(ctx, conn)
	return err
}
