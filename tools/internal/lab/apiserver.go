package lab

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// APIServer is a real kube-apiserver with RBAC on. No controllers run beside
// it, so tests write Nodes, pod status and EndpointSlices themselves.
type APIServer struct {
	// Addr is its HOST:PORT.
	Addr string
	// EtcdURL and EtcdPrefix say where it stores its objects.
	EtcdURL, EtcdPrefix string

	proc       process
	advertised netip.Addr
	certPEM    []byte
	keyPEM     []byte
	signingKey []byte
	adminToken string
	client     *http.Client
	kinds      sync.Map // kind to resource, for each kind that was applied
}

// SharedCluster returns the cluster that all tests share, with Istio's CRDs
// installed. The first call starts it. Do not stop it; put a [Relay] before it.
func SharedCluster(t T) *APIServer {
	t.Helper()
	a, err := sharedCluster()
	Must(t, err)
	return a
}

// SecondCluster is like [SharedCluster], for tests that need a remote one too.
func SecondCluster(t T) *APIServer {
	t.Helper()
	a, err := secondCluster()
	Must(t, err)
	return a
}

var sharedCluster, secondCluster = sync.OnceValues(startLastingCluster), sync.OnceValues(startLastingCluster)

func startLastingCluster() (*APIServer, error) {
	a, err := newAPIServer()
	if err != nil {
		return nil, err
	}
	if err := a.start(); err != nil {
		return nil, err
	}
	return a, a.installIstioCRDs()
}

// StartAPIServer starts an empty cluster, without Istio's CRDs, for t alone.
// That takes seconds, so prefer [SharedCluster].
func StartAPIServer(t T) *APIServer {
	t.Helper()
	a, err := newAPIServer()
	Must(t, err)
	a.proc.endWith(t)
	a.Start(t)
	return a
}

func newAPIServer() (*APIServer, error) {
	etcd, err := sharedEtcd()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(provided(""), "cluster-")
	if err != nil {
		return nil, err
	}
	a := &APIServer{Addr: NewAddr(), EtcdURL: etcd.URL, EtcdPrefix: "/" + filepath.Base(dir), adminToken: rand.Text()}
	host, port, _ := net.SplitHostPort(a.Addr)
	a.advertised = NewIP(mainFamily)
	services := servicesV6.String()
	if mainFamily == IPv4 {
		services = servicesV4.String() + "," + services
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(host, []net.IP{a.advertised.AsSlice()}, nil)
	if err != nil {
		return nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	a.certPEM, a.keyPEM, a.signingKey = certPEM, keyPEM, signingKey
	a.client = &http.Client{Timeout: patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
	}}
	file := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(path, data, 0o600))
		return path
	}
	signingKeyFile := file("sa.key", signingKey)
	// With the default GOGC, much of its start goes to collecting.
	a.proc = process{name: "kube-apiserver", env: []string{"GOGC=300"}, args: []string{
		"--etcd-servers=" + a.EtcdURL, "--etcd-prefix=" + a.EtcdPrefix,
		"--bind-address=" + host, "--secure-port=" + port,
		"--advertise-address=" + a.advertised.String(), "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + file("tls.crt", certPEM), "--tls-private-key-file=" + file("tls.key", keyPEM),
		"--token-auth-file=" + file("tokens.csv", []byte(a.adminToken+",admin,admin,system:masters\n")),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + signingKeyFile, "--service-account-signing-key-file=" + signingKeyFile,
		"--service-cluster-ip-range=" + services,
		// No controller makes the default service accounts that this plugin looks for.
		"--disable-admission-plugins=ServiceAccount",
	}}
	return a, err
}

func (a *APIServer) start() error {
	if err := a.proc.start(); err != nil {
		return err
	}
	if err := a.proc.await(func() error { return a.do(http.MethodGet, "/readyz", nil, nil) }); err != nil {
		return err
	}
	// The CA keeps its secret there.
	return eachDocument("{apiVersion: v1, kind: Namespace, metadata: {name: "+systemNamespace+"}}",
		func(object *unstructured.Unstructured) error { return a.apply("", object) })
}

// Start starts a stopped API server with its objects and address, and waits until it is ready.
func (a *APIServer) Start(t T) {
	t.Helper()
	Must(t, a.start())
}

// Stop kills the API server.
func (a *APIServer) Stop() { a.proc.kill() }

// InstallIstioCRDs installs the CRDs of the istio.io/api version in go.mod.
func (a *APIServer) InstallIstioCRDs(t T) {
	t.Helper()
	Must(t, a.installIstioCRDs())
}

// InstallGatewayCRDs installs the channel, standard or experimental, of the Gateway API's version in go.mod.
func (a *APIServer) InstallGatewayCRDs(t T, channel string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(provided(gatewayCRDs), channel, "gateway.networking.k8s.io_*s.yaml"))
	Must(t, err)
	for _, file := range files {
		manifest, err := os.ReadFile(file)
		Must(t, err)
		Must(t, eachDocument(string(manifest), func(object *unstructured.Unstructured) error {
			if object.GetKind() != "CustomResourceDefinition" {
				return nil
			}
			delete(object.Object, "status")
			return a.apply("", object)
		}))
	}
}

// Access says how a kubeconfig reaches its cluster. The zero value is directly, as the administrator.
type Access struct {
	// Addr stands in for the server's own address; give a [Relay]'s.
	Addr string
	// Token stands in for the administrator's; see [Namespace.Token].
	Token string
}

// Kubeconfig writes a self-contained kubeconfig and returns its path.
func (a *APIServer) Kubeconfig(t T, access Access) string {
	t.Helper()
	if access.Addr == "" {
		access.Addr = a.Addr
	}
	if access.Token == "" {
		access.Token = a.adminToken
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, os.WriteFile(path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: lab, user: {token: %q}}]
`, "https://"+access.Addr, base64.StdEncoding.EncodeToString(a.certPEM), access.Token), 0o600))
	return path
}

// Token makes the service account if need be and returns a new token for it.
// Without audiences, the token is for the API server itself.
func (n *Namespace) Token(serviceAccount string, audiences ...string) string {
	n.t.Helper()
	n.Apply(fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %q}}", serviceAccount))
	request := authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	path := "/api/v1/namespaces/" + n.Name + "/serviceaccounts/" + serviceAccount + "/token"
	Must(n.t, n.Cluster.do(http.MethodPost, path, request, &request))
	return request.Status.Token
}

// JoinKubeconfigs writes one with an administrator's context for each cluster, under its name.
func JoinKubeconfigs(t T, clusters map[string]*APIServer) string {
	t.Helper()
	joined := clientcmdapi.NewConfig()
	for name, a := range clusters {
		joined.Clusters[name] = &clientcmdapi.Cluster{Server: "https://" + a.Addr, CertificateAuthorityData: a.certPEM}
		joined.AuthInfos[name], joined.Contexts[name] = &clientcmdapi.AuthInfo{Token: a.adminToken}, &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(*joined, path))
	return path
}
