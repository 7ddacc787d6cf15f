package agent

import (
	"context"
	"fmt"
	"net"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	secretv3 "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	xdsserver "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
)

// DefaultSDSSocket is where Istio's agent serves secrets.
const DefaultSDSSocket = "/var/run/secrets/workload-spiffe-uds/socket"

// Istio's names for the workload's certificate and for the mesh's roots.
const (
	identitySecret = "default"
	rootsSecret    = "ROOTCA"
)

// secrets gives an Envoy the workload's certificate and the mesh's roots by SDS, and again after each renewal.
type secrets struct {
	cache *cache.LinearCache
	// fill closes filled, once there is a certificate.
	filled chan struct{}
	fill   func()
	// files is nil except in a sidecar, whose socket only its own Envoy can reach.
	files *secretWatch
}

func newSecrets() secrets {
	filled := make(chan struct{})
	return secrets{cache: cache.NewLinearCache(resource.SecretType), filled: filled, fill: sync.OnceFunc(func() { close(filled) })}
}

func (s secrets) set(id *identity) {
	// It fails only if a secret cannot be encoded, and bytes always can.
	_ = s.cache.UpdateResources(map[string]types.Resource{
		identitySecret: certificateSecretOf(identitySecret, id.chain, id.key), rootsSecret: rootsSecretOf(rootsSecret, id.roots),
	}, nil)
	s.fill()
}

func certificateSecretOf(name string, chain, key []byte) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{
		TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(chain), PrivateKey: inline(key)},
	}}
}

func rootsSecretOf(name string, roots []byte) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{
		ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: inline(roots)},
	}}
}

func inline(data []byte) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: data}}
}

// serve answers nobody before the first certificate has come, since Envoy takes an empty answer for a failure.
func (s secrets) serve(socket net.Listener) task {
	return func(ctx context.Context) error {
		server := grpc.NewServer(grpc.WaitForHandlers(true))
		callbacks := xdsserver.CallbackFuncs{StreamOpenFunc: s.awaitFirst, DeltaStreamOpenFunc: s.awaitFirst}
		if s.files != nil {
			s.files.observe(&callbacks)
		}
		secretv3.RegisterSecretDiscoveryServiceServer(server, xdsserver.NewServer(ctx, s.cache, callbacks))
		return serveUntilDone(ctx, server, socket, "SDS")
	}
}

func (s secrets) awaitFirst(ctx context.Context, _ int64, _ string) error {
	select {
	case <-s.filled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func serveUntilDone(ctx context.Context, server *grpc.Server, socket net.Listener, name string) error {
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(socket); ctx.Err() == nil {
		return fmt.Errorf("serving the %s socket: %w", name, err)
	}
	return nil
}
