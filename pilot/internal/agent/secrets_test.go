package agent

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	secretv3 "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func TestSDSIsAsPrivateAsTheKey(t *testing.T) {
	rotator := newFakeCA(t).start()
	rotator.workload.Name, rotator.workload.ServerURI, rotator.security.Plaintext = "web", "127.0.0.1:15010", true
	dir := t.TempDir()
	options := Options{Workload: rotator.workload, Security: rotator.security, BootstrapFile: filepath.Join(dir, "bootstrap.json"), SDSSocket: filepath.Join(dir, "sds")}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- Run(ctx, options, rotator.log)
	}()
	defer func() {
		stop()
		must(t, <-ended)
	}()

	conn, err := grpc.NewClient("unix://"+options.SDSSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	stream, err := secretv3.NewSecretDiscoveryServiceClient(conn).StreamSecrets(ctx, grpc.WaitForReady(true))
	must(t, err)
	must(t, stream.Send(&discoveryv3.DiscoveryRequest{ResourceNames: []string{identitySecret, "file-cert:/etc/passwd"}}))
	response, err := stream.Recv()
	must(t, err)
	if len(response.GetResources()) != 1 {
		t.Fatalf("got %d secrets, want only the workload's certificate", len(response.GetResources()))
	}
	secret := &tlsv3.Secret{}
	must(t, response.GetResources()[0].UnmarshalTo(secret))
	files, _, err := certDir(rotator.security.CertDir).read()
	must(t, err)
	if !bytes.Equal(secret.GetTlsCertificate().GetPrivateKey().GetInlineBytes(), files.key) {
		t.Error("the key is not the one in the folder")
	}
	info, err := os.Stat(options.SDSSocket)
	must(t, err)
	if info.Mode() != fs.ModeSocket|0o600 {
		t.Errorf("the socket has mode %v, want it for the agent's user alone", info.Mode())
	}

	withoutCA := options
	withoutCA.Security.CAAddr = ""
	wantError(t, Run(ctx, withoutCA, rotator.log), "--sds needs certificates")
	wantError(t, Run(ctx, options, rotator.log), "another process is listening")
}
