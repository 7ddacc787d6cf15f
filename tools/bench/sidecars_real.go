package main

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	secretv3 "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	"k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const realSidecars = 2

const sidecarBootstrap = `
node: %s
admin: {address: %s}
dynamic_resources:
  ads_config: {api_type: DELTA_GRPC, set_node_on_first_message_only: true, grpc_services: [{envoy_grpc: {cluster_name: xds-grpc}}]}
  cds_config: {ads: {}}
  lds_config: {ads: {}}
static_resources:
  clusters: [%s, %s]
`

func socketAddress(addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	return fmt.Sprintf("{socket_address: {address: %s, port_value: %s}}", host, port)
}

func grpcCluster(name, addr string) string {
	const options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
	return fmt.Sprintf(`{name: %[1]s, load_assignment: {cluster_name: %[1]s, endpoints: [{lb_endpoints: [{endpoint: {address: %[2]s}}]}]}, `+
		`typed_extension_protocol_options: {%[3]s: {"@type": type.googleapis.com/%[3]s, explicit_http_config: {http2_protocol_options: {}}}}}`,
		name, socketAddress(addr), options)
}

func startSidecar(t lab.T, node *corev3.Node, admin, xds, sds string) running {
	node.Cluster, node.Extensions = "sidecar", nil
	described, err := protojson.Marshal(node)
	lab.Must(t, err)
	return startEnvoy(t, fmt.Sprintf(sidecarBootstrap, described, socketAddress(admin), grpcCluster("xds-grpc", xds), grpcCluster("sds-grpc", sds)))
}

// checkWithRealSidecars runs Envoy as some of the clients. It must put in force exactly the resources that its simulated twin holds.
func (tr trial) checkWithRealSidecars() {
	tr.t.Logf("%s: checking with %d real Envoys", tr.column.subject, realSidecars)
	sds, admins := serveSecrets(tr.t), map[*client]string{}
	for _, c := range tr.fleet.clients[:realSidecars] {
		admins[c] = lab.NewAddr()
		startSidecar(tr.t, c.describe(), admins[c], tr.plain, sds)
	}
	for c, admin := range admins {
		lab.Eventually(tr.t, func() error { return c.compareWith(admin) })
	}
}

// inForce says where Envoy's config dump has the names of each type. A mask cannot reach into a listener's state.
var inForce = []struct {
	typ            lab.Type
	resource, mask string
}{{lab.LDS, "dynamic_listeners", "name,active_state.version_info"}, {lab.RDS, "dynamic_route_configs", "route_config.name"}, {lab.CDS, "dynamic_active_clusters", "cluster.name"}}

type named struct{ Name string }

func (c *client) compareWith(admin string) error {
	if _, err := fetch("http://" + admin + "/ready"); err != nil {
		return err
	}
	for _, kind := range inForce {
		body, err := fetch(fmt.Sprintf("http://%s/config_dump?resource=%s&mask=%s", admin, kind.resource, kind.mask))
		var dump struct {
			Configs []struct {
				Cluster     named
				RouteConfig named `json:"route_config"`
				Name        string
				ActiveState *struct{} `json:"active_state"`
			}
		}
		if err == nil {
			err = json.Unmarshal(body, &dump)
		}
		if err != nil {
			return err
		}
		var got []string
		for _, config := range dump.Configs {
			if kind.typ != lab.LDS || config.ActiveState != nil {
				got = append(got, config.Cluster.Name+config.RouteConfig.Name+config.Name)
			}
		}
		slices.Sort(got)
		c.mu.Lock()
		want := slices.Sorted(maps.Keys(c.held[kind.typ]))
		c.mu.Unlock()
		if !slices.Equal(got, want) {
			return fmt.Errorf("a real Envoy has %d %s, and its twin %d:\n%.500s\n%.500s", len(got), kind.resource, len(want), fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	return nil
}

func fetch(url string) ([]byte, error) {
	response, err := (&http.Client{Timeout: patience}).Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %.200s", url, response.Status, body)
	}
	return body, err
}

// secretServer stands in for the agent. Nothing is called, so any certificate will do.
type secretServer struct {
	secretv3.UnimplementedSecretDiscoveryServiceServer
	chain, key []byte
}

func serveSecrets(t lab.T) (addr string) {
	chain, key, err := cert.GenerateSelfSignedCertKey("sidecar", nil, nil)
	lab.Must(t, err)
	listener, err := net.Listen("tcp", lab.NewAddr())
	lab.Must(t, err)
	server := grpc.NewServer()
	secretv3.RegisterSecretDiscoveryServiceServer(server, secretServer{chain: chain, key: key})
	go server.Serve(listener) //nolint:errcheck // It ends with the cleanup.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (s secretServer) StreamSecrets(stream secretv3.SecretDiscoveryService_StreamSecretsServer) error {
	inline := func(data []byte) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: data}}
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	// Envoy opens a stream for each secret.
	secret := &tlsv3.Secret{Name: strings.Join(request.GetResourceNames(), "")}
	secret.Type = &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(s.chain), PrivateKey: inline(s.key)}}
	if secret.GetName() == "ROOTCA" {
		_, root := pem.Decode(s.chain)
		secret.Type = &tlsv3.Secret_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: inline(root)}}
	}
	packed, err := anypb.New(secret)
	if err == nil {
		err = stream.Send(&discoveryv3.DiscoveryResponse{TypeUrl: request.GetTypeUrl(), VersionInfo: "1", Nonce: "1", Resources: []*anypb.Any{packed}})
	}
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}
