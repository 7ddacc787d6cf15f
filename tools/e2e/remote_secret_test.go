package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// namespaceInBoth returns a new namespace in the shared cluster, and its namesake in the second.
func namespaceInBoth(t *testing.T) (local, west *lab.Namespace) {
	t.Helper()
	local = lab.NewNamespace(t)
	return local, lab.SecondCluster(t).Namespace(t, local.Name)
}

// runRemoteSecret runs the command for a cluster "west", with west as the control plane's namespace. Later flags win.
func runRemoteSecret(t *testing.T, west *lab.Namespace, flags ...string) lab.Result {
	t.Helper()
	return lab.RunPilotd(t, append([]string{
		"remote-secret", "--name", "west", "--namespace", west.Name, "--kubeconfig", west.Cluster.Kubeconfig(t, lab.Access{}),
	}, flags...)...)
}

// printedSecret expects the command to succeed and to say each of the texts.
func printedSecret(t *testing.T, result lab.Result, texts ...string) string {
	t.Helper()
	if result.ExitCode != 0 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Stderr, text) }) {
		t.Fatalf("want status 0 and %q, got status %d and:\n%s", texts, result.ExitCode, result.Stderr)
	}
	return result.Stdout
}

func readerConfig(t *testing.T, manifest string) *rest.Config {
	t.Helper()
	var secret corev1.Secret
	lab.Must(t, yaml.UnmarshalStrict([]byte(manifest), &secret))
	if secret.Name != "istio-remote-secret-west" || secret.Annotations["networking.istio.io/cluster"] != "west" {
		t.Errorf("the secret is not named as istioctl's: %+v", secret.ObjectMeta)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(secret.StringData["west"]))
	lab.Must(t, err)
	return config
}

func startIPv6Relay(t *testing.T, ns *lab.Namespace) *lab.Relay {
	return lab.StartRelayAt(t, netip.AddrPortFrom(lab.NewIP(lab.IPv6), 6443).String(), ns.Cluster.Addr)
}

func TestPrintedSecretJoinsTheCluster(t *testing.T) {
	t.Parallel()
	for name, secretOf := range map[string]func(*testing.T, *lab.Namespace) string{
		"IPv4, with no token controller": func(t *testing.T, west *lab.Namespace) string {
			return printedSecret(t, runRemoteSecret(t, west), "loopback", "no token controller", "expires at", "workloadentries")
		},
		"IPv6": func(t *testing.T, west *lab.Namespace) string {
			server := "https://" + startIPv6Relay(t, west).Addr
			result := runRemoteSecret(t, west, "--duration", "1h", "--server", server, "--tls-server-name", "127.0.0.1")
			if strings.Contains(result.Stderr, "warning") {
				t.Errorf("want no warning, got:\n%s", result.Stderr)
			}
			// A kubeconfig that has the address and the name needs neither flag.
			file := west.Cluster.Kubeconfig(t, lab.Access{})
			kubeconfig, err := clientcmd.LoadFromFile(file)
			lab.Must(t, err)
			kubeconfig.Clusters["lab"].Server, kubeconfig.Clusters["lab"].TLSServerName = server, "127.0.0.1"
			lab.Must(t, clientcmd.WriteToFile(*kubeconfig, file))
			printedSecret(t, result, server)
			return printedSecret(t, runRemoteSecret(t, west, "--duration", "1h", "--kubeconfig", file), server)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			local, west := namespaceInBoth(t)
			a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
			local.Deploy("echo", a)
			west.Deploy("echo", b)
			client := local.StartPilot("--namespace", local.Name).Dial(t, local.Target("echo"))
			client.Expect(a)
			local.Apply(secretOf(t, west))
			client.Expect(a, b)
			west.Deploy("echo")
			client.Expect(a)
		})
	}
}

func TestReaderCanDoNothingMore(t *testing.T) {
	t.Parallel()
	_, west := namespaceInBoth(t)
	config := readerConfig(t, printedSecret(t, runRemoteSecret(t, west, "--duration", "1h")))
	client, err := rest.HTTPClientFor(config)
	lab.Must(t, err)
	in := "/api/v1/namespaces/" + west.Name
	for _, tc := range []struct {
		method, path string
		want         int
	}{
		{"GET", "/api/v1/pods", http.StatusOK},
		{"GET", "/api/v1/secrets", http.StatusForbidden},
		{"GET", in + "/secrets", http.StatusForbidden},
		{"GET", in + "/configmaps", http.StatusForbidden},
		{"GET", in + "/pods/a/log", http.StatusForbidden},
		{"GET", "/apis/networking.istio.io/v1/serviceentries", http.StatusForbidden},
		{"POST", in + "/services", http.StatusForbidden},
		{"POST", in + "/serviceaccounts/pilotd-reader/token", http.StatusForbidden},
		{"PATCH", in, http.StatusForbidden},
		{"DELETE", in + "/pods/a", http.StatusForbidden},
	} {
		request, err := http.NewRequestWithContext(t.Context(), tc.method, config.Host+tc.path, nil)
		lab.Must(t, err)
		response, err := client.Do(request)
		lab.Must(t, err)
		if response.Body.Close(); response.StatusCode != tc.want {
			t.Errorf("%s %s: got %s, want %d", tc.method, tc.path, response.Status, tc.want)
		}
	}
}

func TestFilledTokenSecretIsUsedAndASecondRunChangesNothing(t *testing.T) {
	t.Parallel()
	_, west := namespaceInBoth(t)
	token := west.Token("pilotd-reader")
	west.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, data: {token: %s},
  metadata: {name: pilotd-reader-pilotd-token, annotations: {kubernetes.io/service-account.name: pilotd-reader}}}`,
		base64.StdEncoding.EncodeToString([]byte(token))))
	first := printedSecret(t, runRemoteSecret(t, west), "does not expire", "created ClusterRoleBinding")
	if readerConfig(t, first).BearerToken != token {
		t.Error("the secret does not hold the token Secret's token")
	}
	if second := runRemoteSecret(t, west); second.Stdout != first || strings.Contains(second.Stderr, "created") || strings.Contains(second.Stderr, "updated") {
		t.Errorf("the second run differs:\n%s", second.Stderr)
	}
}

func TestRemoteSecretErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	local, west := namespaceInBoth(t)
	powerless := west.Token("powerless")
	as := func(access lab.Access) string { return west.Cluster.Kubeconfig(t, access) }
	for want, flags := range map[string][]string{
		"--name is required":             {"--name", ""},
		"less than 10m":                  {"--duration", "1m"},
		"nowhere":                        {"--context", "nowhere"},
		"in brackets":                    {"--server", "https://::1:6443"},
		"cannot reach":                   {"--server", lab.NewAddr()},
		"is for another name":            {"--server", startIPv6Relay(t, west).Addr},
		"is not trusted":                 {"--server", local.Cluster.Addr},
		"does not accept":                {"--kubeconfig", as(lab.Access{Token: "eyJ-not-a-token"})},
		"pilotd-reader\" is forbidden":   {"--kubeconfig", as(lab.Access{Token: powerless})},
		"\"absent\" not found":           {"--create-service-account=false", "--service-account", "absent"},
		"cannot list resource \"nodes\"": {"--create-service-account=false", "--service-account", "powerless"},
	} {
		result := runRemoteSecret(t, west, append([]string{"--duration", "1h"}, flags...)...)
		// Every JWT starts with eyJ.
		if result.ExitCode == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) || strings.Contains(result.Stderr, "eyJ") {
			t.Errorf("%q: want a failure with %q and no token, got %+v", flags, want, result)
		}
	}
}

func TestClusterSyncsWithoutTheRightToListNamespaces(t *testing.T) {
	t.Parallel()
	local, west := namespaceInBoth(t)
	grant := func(resources string) {
		west.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s},
  rules: [{apiGroups: ["*"], verbs: [list, watch], resources: [services, endpointslices, pods, nodes, workloadentries%[2]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s},
  subjects: [{kind: ServiceAccount, name: own, namespace: %[1]s}]}`, west.Name, resources))
	}
	west.Token("own")
	grant(", namespaces")
	var secret string
	lab.Eventually(t, func() error {
		result := runRemoteSecret(t, west, "--duration", "1h", "--create-service-account=false", "--service-account", "own")
		if secret = result.Stdout; secret == "" {
			return fmt.Errorf("no secret: %s", result.Stderr)
		}
		return nil
	})
	grant("")
	local.Apply(secret)
	b := lab.StartBackend(t, "b")
	west.Deploy("echo", b)
	pilot := local.StartPilot("--namespace", local.Name)
	pilot.Dial(t, local.Target("echo")).Expect(b)
	const finding = "without following its Namespaces"
	pilot.ExpectBody("/debug/findings", finding, "403 Forbidden")

	grant(", namespaces")
	lab.Eventually(t, func() error {
		if _, body := pilot.Get("/debug/findings"); strings.Contains(body, finding) {
			return fmt.Errorf("the finding outlives its cause: %s", body)
		}
		return nil
	})
}
