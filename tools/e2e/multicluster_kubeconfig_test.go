package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestUnsafeKubeconfigsAreRefused(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	mock := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a refused kubeconfig led to a request for %s", r.URL)
	}))
	defer mock.Close()
	dir := t.TempDir()
	file, program, marker := filepath.Join(dir, "file"), filepath.Join(dir, "program"), filepath.Join(dir, "marker")
	lab.Must(t, os.WriteFile(file, []byte("content"), 0o600))
	lab.Must(t, os.WriteFile(program, []byte("#!/bin/sh\ntouch '"+marker+"'\n"), 0o700))

	cases := map[string]struct{ cluster, user, reason string }{
		"exec":     {"", "exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: " + program + "}", "--allowedExecPlugins does not name"},
		"provider": {"", "auth-provider: {name: oidc, config: {idp-issuer-url: '" + mock.URL + "'}}", "auth-provider would use"},
		"token":    {"", "tokenFile: " + file, "tokenFile would read a local file"},
		"cert":     {"", "client-certificate: " + file, "client-certificate would read a local file"},
		"key":      {"", "client-key: " + file, "client-key would read a local file"},
		"ca":       {"certificate-authority: " + file, "token: t", "certificate-authority would read a local file"},
	}
	data := []string{"west", p.kubeconfig(p.relay, "")}
	for id, c := range cases {
		data = append(data, id, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true, %s}}], users: [{name: u, user: {%s}}]}`, mock.URL, c.cluster, c.user))
	}
	p.putSecret("mixed", data...)

	pilot, client := p.start("--remoteClusterTimeout", "0")
	client.Expect(p.near, p.far)
	for id, c := range cases {
		pilot.ExpectBody("/debug/findings", "data."+id, c.reason)
		expectCluster(t, pilot, id, func(row clusterRow) bool {
			return row.SyncStatus == "refused" && strings.Contains(row.LastError, c.reason)
		})
	}
	pilot.Stop()
	if _, err := os.Stat(marker); !os.IsNotExist(err) {
		t.Errorf("the program ran: %v", err)
	}
}

func TestAllowedExecPlugin(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	plugin := filepath.Join(t.TempDir(), "plugin")
	lab.Must(t, os.WriteFile(plugin, []byte(`#!/bin/sh
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$1"
`), 0o700))
	exec := fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %q, args: [%q]}",
		plugin, grantToken(p.remote, "reader", "list, watch", readerResources))
	p.putSecret("west", "west", strings.Replace(p.kubeconfig(p.relay, "none"), `token: "none"`, exec, 1))
	_, client := p.start("--allowedExecPlugins", plugin)
	client.Expect(p.near, p.far)
}
