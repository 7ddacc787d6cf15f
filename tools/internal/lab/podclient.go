package lab

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	xdscreds "google.golang.org/grpc/credentials/xds"
)

// DialXDS returns a stock client of xds:///target that stands for the application of a pod with the grpc-agent
// template. It has the agent's bootstrap, socket and certificates, and calls from inside the pod.
func (p *RunningPod) DialXDS(target string) *Client {
	t := p.ns.t
	t.Helper()
	config, err := os.ReadFile(filepath.Join(p.Volume("istio-xds"), "grpc-bootstrap.json"))
	Must(t, err)
	outside := strings.NewReplacer("/etc/istio/proxy", p.Volume("istio-xds"), "/var/lib/istio/data", p.Volume("istio-data"))
	creds, err := xdscreds.NewClientCredentials(xdscreds.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	Must(t, err)
	return Dial(t, target, []byte(outside.Replace(string(config))), grpc.WithTransportCredentials(creds),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return p.Dial(ctx, "tcp", addr) }))
}
