//go:build interop

package interop

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pkg/probe"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// The server in Go, and its injection, are tested in tools/deploy.
func TestTheAgentProbesServersInEitherMode(t *testing.T) {
	t.Parallel()
	for _, l := range []language{cCore, node, java} {
		t.Run(string(l), func(t *testing.T) {
			m := newStrictMesh(t)
			port := netip.MustParseAddrPort(lab.NewAddr()).Port()
			w := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{
				Env: []string{fmt.Sprintf(`ISTIO_KUBE_APP_PROBERS={"/app-health/app/readyz": {"grpc": {"port": %d}, "timeoutSeconds": 30}}`, port)},
			})
			addr := netip.AddrPortFrom(w.IPs[0], port).String()
			serving, err := proto.Marshal(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING})
			lab.Must(t, err)
			_, err = l.run(t, "GRPC_XDS_BOOTSTRAP="+w.Bootstrap).do(command{Serve: serve{addr, healthpb.Health_Check_FullMethodName, serving}})
			lab.Must(t, err)
			direct := probe.GRPC(addr, "")
			rewritten := probe.HTTP(strings.Replace(w.ReadyURL, "/healthz/ready", "/app-health/app/readyz", 1), nil)
			lab.Eventually(t, func() error { return rewritten(t.Context()) })
			for _, mode := range []string{"STRICT", "DISABLE", "STRICT"} {
				m.setMode(mode)
				lab.Eventually(t, func() error {
					err := direct(t.Context())
					lab.Must(t, rewritten(t.Context()))
					if (err == nil) != (mode == "DISABLE") {
						return fmt.Errorf("under %s, a probe in plaintext gave %s", mode, fmt.Sprint(err))
					}
					return nil
				})
			}
		})
	}
}
