package lab

import (
	"net"

	"google.golang.org/grpc/xds"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
)

// Serve starts an xDS-enabled server of the namespace on a new address, with no agent and
// no certificate. It does not wait: the server refuses connections until it has its listener.
func (p *Pilot) Serve(t T, namespace string, port uint16) *Backend {
	t.Helper()
	b := &Backend{Name: newClientName(), IPs: newIPs(nil), Port: port}
	config, err := bootstrap.New(bootstrap.Options{ServerURI: p.GRPCAddr, Name: b.Name, Namespace: namespace, IPs: b.IPs})
	Must(t, err)
	server, err := xds.NewGRPCServer(xds.BootstrapContentsForTesting(config), xds.ServingModeCallback(func(net.Addr, xds.ServingModeChangeArgs) {}))
	Must(t, err)
	echo.Register(server, b.Name)
	b.serve(t, server)
	return b
}
