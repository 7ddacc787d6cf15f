package remotesecret

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestServerAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"api.example.com:6443":        "https://api.example.com:6443",
		"https://example.com/k8s/c-1": "https://example.com/k8s/c-1",
		"[fd00::1]:6443":              "https://[fd00::1]:6443",
		"fd00::1":                     "in brackets",
		"https://fd00::1:6443":        "in brackets",
		"http://example.com":          "only over https",
		"https://:6443":               "no host",
		"me:hunter2@example.com":      "must not hold",
	} {
		server, err := parseServer(text)
		if err == nil && server.String() != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, %v; want %q", text, server, err, want)
		}
	}
}

func TestLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.2": true, "::1": true, "::ffff:127.0.0.1": true, "0.0.0.0": true, "::": true, "LocalHost.": true, "api.localhost": true,
		"10.0.0.1": false, "fd00::1": false, "notlocalhost": false,
	} {
		if isLoopback(host) != want {
			t.Errorf("isLoopback(%q) is not %t", host, want)
		}
	}
}

func TestErrorsFromOddServers(t *testing.T) {
	const token = "the-administrators-token"
	for want, handler := range map[string]http.HandlerFunc{
		"Bearer REDACTED": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusBadGateway)
		},
		"307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		// Any request to change the role would get this answer too, and so succeed.
		"is not pilotd's own": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"rules": [{"verbs": ["*"]}]}`)
		},
	} {
		server := httptest.NewTLSServer(handler)
		t.Cleanup(server.Close)
		file := filepath.Join(t.TempDir(), "kubeconfig")
		authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		if err := clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:  map[string]*clientcmdapi.Cluster{"c": {Server: server.URL, CertificateAuthorityData: authority}},
			AuthInfos: map[string]*clientcmdapi.AuthInfo{"c": {Token: token}},
			Contexts:  map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		}, file); err != nil {
			t.Fatal(err)
		}
		options := Options{Name: "west", Kubeconfig: file, Context: "c", Namespace: "ns", ServiceAccount: "sa", CreateServiceAccount: true}
		if _, err := Create(t.Context(), options, io.Discard); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %q and no token", err, want)
		}
	}
}
