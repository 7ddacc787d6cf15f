package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestAgentBootstrapMakesACall(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	pilot, _ := pilotOnFiles(t, staticEntry("echo", a))
	labels := filepath.Join(t.TempDir(), "labels")
	saveFile(t, labels, "app=\"web\"\nistio-locality=\"eu.eu-1\"\nversion=\"v1\"")
	agent := lab.StartAgent(t,
		"POD_NAME=web-1", "POD_NAMESPACE=shop", "INSTANCE_IP=198.18.0.9", "SERVICE_ACCOUNT=ignored",
		fmt.Sprintf(`PROXY_CONFIG={"discoveryAddress":%q,"concurrency":2}`, pilot.GRPCAddr),
		"ISTIO_META_CLUSTER_ID=Kubernetes", "ISTIO_META_GENERATOR=other", "ISTIO_META_POD_PORTS=[\n]", "ISTIO_META_NODE_NAME=node-1",
		`ISTIO_METAJSON_LABELS={"team":"a=b"}`, `ISTIO_METAJSON_X={"DEEP":{"n":1}}`, `ISTIO_METAJSON_ANNOTATIONS={"k":"v"}`,
		"--plaintext", "--labelsFile", labels, "--labels", "version=v2", "--serviceAccount", "web", "--domain", "shop.svc.cluster.local")
	agent.Dial(fileTarget("echo")).Expect(a)

	data, err := os.ReadFile(agent.BootstrapFile)
	lab.Must(t, err)
	var got, want struct{ Node map[string]any }
	lab.Must(t, json.Unmarshal(data, &got))
	lab.Must(t, json.Unmarshal([]byte(`{"node": {
		"id": "sidecar~198.18.0.9~web-1.shop~shop.svc.cluster.local",
		"locality": {"region": "eu", "zone": "eu-1"},
		"metadata": {
			"GENERATOR": "grpc", "NAME": "web-1", "NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes", "INSTANCE_IPS": "198.18.0.9",
			"SERVICE_ACCOUNT": "web", "NODE_NAME": "node-1", "POD_PORTS": "[\n]", "DEEP": {"n": 1}, "ANNOTATIONS": {"k": "v"},
			"LABELS": {"app": "web", "istio-locality": "eu.eu-1", "version": "v2", "team": "a=b"}}}}`), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the node (-want +got):\n%s", diff)
	}
	agent.Stop()
}

// agentKeyPair returns a new self-signed certificate and its key, in PEM.
func agentKeyPair(t *testing.T) (cert, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	lab.Must(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	lab.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	lab.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestAgentIsReadyOnlyWithAUsableBootstrap(t *testing.T) {
	t.Parallel()
	// StartAgent returns once the probe passes, which it does with no certificates.
	agent := lab.StartAgent(t, "--plaintext", "--server", lab.NewAddr())
	wait := func(url, timeout string) lab.Result {
		return lab.RunPilotd(t, "agent", "wait", "--url", url, "--timeout", timeout)
	}
	expectUnready := func(causes ...string) {
		t.Helper()
		answer := fmt.Sprint(agent.Ready())
		for _, cause := range append(causes, "503") {
			if !strings.Contains(answer, cause) {
				t.Errorf("the probe said %q, want %q in it", answer, cause)
			}
		}
	}
	whole, err := os.ReadFile(agent.BootstrapFile)
	lab.Must(t, err)

	lab.Must(t, os.Remove(agent.BootstrapFile))
	expectUnready(agent.BootstrapFile, "no such file")
	for url, cause := range map[string]string{agent.ReadyURL: agent.BootstrapFile, "http://" + lab.NewAddr(): "connection refused"} {
		lab.Eventually(t, func() error {
			if result := wait(url, "300ms"); result.ExitCode != 1 || !strings.Contains(result.Stderr, cause) {
				return fmt.Errorf("want exit 1 and %q, got %+v", cause, result)
			}
			return nil
		})
	}
	waited := make(chan lab.Result, 1)
	go func() {
		defer close(waited)
		waited <- wait(agent.ReadyURL, "1m")
	}()

	saveFile(t, agent.BootstrapFile, string(whole[:len(whole)/2]))
	expectUnready(agent.BootstrapFile, "JSON")

	dir := t.TempDir()
	certFile, keyFile := dir+"/cert-chain.pem", dir+"/key.pem"
	config, err := bootstrap.New(bootstrap.Options{CertDir: dir})
	lab.Must(t, err)
	lab.Must(t, config.WriteFile(agent.BootstrapFile))
	expectUnready(dir, "no such file")

	cert, key := agentKeyPair(t)
	_, otherKey := agentKeyPair(t)
	saveFile(t, dir+"/root-cert.pem", cert)
	saveFile(t, certFile, cert)
	saveFile(t, keyFile, otherKey)
	expectUnready(keyFile, "match")
	if len(waited) > 0 {
		t.Fatalf("wait ended before the agent was ready: %+v", <-waited)
	}

	saveFile(t, keyFile, key)
	lab.Must(t, agent.Ready())
	if result := <-waited; result != (lab.Result{}) {
		t.Errorf("want wait to succeed silently, got %+v", result)
	}
}

func TestAgentNamesBadInput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, labels := filepath.Join(dir, "bootstrap.json"), filepath.Join(dir, "labels")
	saveFile(t, labels, "app=\"web\"\nversion=v1\n")
	secure := "agent --statusAddr= --server=" + lab.NewAddr() + " --certDir=" + dir + " "
	istio := "proxy sidecar --domain shop.svc.cluster.local --proxyLogLevel=warning --proxyComponentLogLevel=misc:error --log_output_level=default:info "
	vm := "agent --etcdEndpoints=" + lab.NewAddr() + " --ip=127.0.0.1 "
	for line, want := range map[string]string{
		"PROXY_CONFIG={ agent":                                        "$PROXY_CONFIG",
		"ISTIO_METAJSON_X=[] agent":                                   "$ISTIO_METAJSON_X: want a JSON object",
		"agent --labelsFile=" + labels:                                labels + `:2: want KEY="VALUE"`,
		"agent --labelsFile=" + labels + "x":                          "no such file",
		"agent --statusAddr=" + lab.StartBackend(t, "a").Addr():       "address already in use",
		"agent --statusAddr= --bootstrap=" + dir:                      "not a regular file",
		"agent --service=echo:1":                                      "give both --etcdEndpoints and --service",
		"agent --certDir=" + dir:                                      "certificates need the secure port",
		"agent --caAddr=localhost:15010":                              "want the HOST:PORT of the secure port",
		"agent --server=unix://" + dir + "/xds":                       "give --plaintext",
		"SECRET_TTL=soon " + secure:                                   "$SECRET_TTL",
		secure + "--certTTL=1s":                                       "at least 2s",
		secure + "--xdsSocket=" + labels:                              "not a socket",
		secure + "--xdsSocket=" + dir + strings.Repeat("/long", 22):   "a socket's may have",
		"wait --url=localhost":                                        "want http://",
		istio + "--ip=x":                                              "not an IP address",
		"proxy router":                                                `invalid argument "router"`,
		"agent wait --url=localhost":                                  "want http://",
		vm + "--service=echo:1 --ip=":                                 "--ip or $INSTANCE_IP",
		vm + "--service=echo:1 --ip=::":                               "wildcard",
		vm + "--service=echo":                                         "want NAME:PORT",
		vm + "--service=echo.shop:1":                                  "--namespace",
		vm + "--service=echo:1,echo:1=1":                              "twice",
		vm + "--service=echo:1 --probeHTTP=/ready":                    "want a URL",
		vm + "--service=echo:1 --probeGRPC=9000":                      "want HOST:PORT",
		vm + "--service=echo:1 --probePeriod=0":                       "must be positive",
		vm + "--service=echo:1 --probeExec=true --probeTCP=[::1]:700": "only one of",
	} {
		result := lab.RunPilotd(t, slices.Insert(strings.Fields(line), 0, "GRPC_XDS_BOOTSTRAP="+file)...)
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: want exit 1 and %q, got %+v", line, want, result)
		}
	}
	if _, err := os.Stat(file); err == nil {
		t.Error("an agent that did not start wrote its bootstrap")
	}
}
