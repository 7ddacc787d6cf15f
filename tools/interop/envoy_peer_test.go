//go:build interop

package interop

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const envoy language = "envoy"

// envoyPeer is an application without xDS that calls through Envoy. Listeners are
// static, so each target has an Envoy of its own, which starts on the first call.
type envoyPeer struct {
	scene    *scene
	protocol lab.EnvoyProtocol
	// bootstrap returns that of the Envoy for a route or cluster. A scenario may replace it before it calls.
	bootstrap func(name string) *bootstrapv3.Bootstrap
	app       goPeer

	mu     sync.Mutex
	envoys map[string]*lab.Envoy
}

func newEnvoyScene(t *testing.T, protocol lab.EnvoyProtocol) *scene {
	s := newScene(t, envoy)
	s.peer = &envoyPeer{
		scene: s, protocol: protocol, app: goPeer{t: t, channels: map[int]*grpc.ClientConn{}}, envoys: map[string]*lab.Envoy{},
		bootstrap: func(name string) *bootstrapv3.Bootstrap {
			b := s.pilot.EnvoyBootstrap(name, protocol)
			b.Node.Locality = &corev3.Locality{Region: "eu", Zone: "a"}
			return b
		},
	}
	return s
}

func (s *scene) envoyPeer() *envoyPeer { return s.peer.(*envoyPeer) }

// editBootstrap changes that of each Envoy that is yet to start.
func (s *scene) editBootstrap(edit func(*bootstrapv3.Bootstrap)) {
	plain := s.envoyPeer().bootstrap
	s.envoyPeer().bootstrap = func(name string) *bootstrapv3.Bootstrap {
		b := plain(name)
		edit(b)
		return b
	}
}

// envoy returns the one that the channel calls through.
func (c channel) envoy() *lab.Envoy { return c.s.envoyPeer().envoyFor(c.next) }

func (p *envoyPeer) envoyFor(c call) *lab.Envoy {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.envoys[c.Target] == nil {
		host, port, err := net.SplitHostPort(strings.TrimPrefix(c.Target, "xds:///"))
		lab.Must(p.scene, err)
		p.envoys[c.Target] = lab.StartEnvoy(p.scene, p.bootstrap("outbound|"+port+"||"+host))
	}
	return p.envoys[c.Target]
}

func (p *envoyPeer) call(c call) result {
	p.connect(c, p.envoyFor(c))
	return p.app.call(c)
}

// connect opens the call's channel, from an address of its own.
func (p *envoyPeer) connect(c call, through *lab.Envoy) {
	p.app.mu.Lock()
	defer p.app.mu.Unlock()
	if p.app.channels[c.Channel] != nil {
		return
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: lab.NewIP(lab.IPv4).AsSlice()}, Timeout: time.Minute}
	conn, err := grpc.NewClient("passthrough:///"+through.Addr,
		grpc.WithAuthority(strings.TrimPrefix(c.Target, "xds:///")), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", addr) }))
	lab.Must(p.scene, err)
	p.scene.Cleanup(func() { conn.Close() })
	p.app.channels[c.Channel] = conn
}

// expectAllApplied fails if an Envoy or pilotd has counted a rejection, or an Envoy has given up waiting for a resource.
func (p *envoyPeer) expectAllApplied() {
	for target, e := range p.envoys {
		lab.Eventually(p.scene, func() error {
			_, body := p.scene.pilot.Get("/debug/syncz")
			if strings.Contains(body, "unansweredSince") || !strings.Contains(body, "~client.") || e.Stat(`^cluster\.xds-grpc\.upstream_rq_active$`) == 0 {
				return fmt.Errorf("%s is not in sync: %s", target, body)
			}
			if n := e.Stat(`^cluster_manager\.warming_clusters$`); n > 0 {
				return fmt.Errorf("%s: %d clusters are warming", target, n)
			}
			return nil
		})
		const failures = `\.(update_rejected|init_fetch_timeout)$`
		if e.Stat(failures) > 0 {
			p.scene.Errorf("%s: an update was rejected or never came:\n%s", target, e.Get("/stats?usedonly&filter="+failures))
		}
	}
	if n := p.scene.pilot.Metric("pilot_total_xds_rejects"); n > 0 {
		p.scene.Errorf("pilotd counted %v rejections", n)
	}
}
