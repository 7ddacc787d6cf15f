package multicluster

import (
	"fmt"
	"strings"
	"testing"
)

// istioctlLayout is laid out as `istioctl create-remote-secret` does it, and takes more users.
const istioctlLayout = `apiVersion: v1
clusters:
- cluster:
    server: %s
    tls-server-name: api.west
  name: west
contexts:
- context:
    cluster: west
    user: west
  name: west
current-context: west
kind: Config
preferences: {}
users:
- name: west
  user:
    token: hunter2
%s`

func kubeconfigWith(server, spareUser string) []byte {
	return fmt.Appendf(nil, istioctlLayout, server, "- {name: spare, user: {"+spareUser+"}}")
}

func TestKubeconfigGivesTheCurrentContext(t *testing.T) {
	config, err := parseKubeconfig(kubeconfigWith("https://[::1]:6443", "token: other"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if config.Host != "https://[::1]:6443" || config.BearerToken != "hunter2" || config.ServerName != "api.west" {
		t.Errorf("got %v", config)
	}
	if config, err = parseKubeconfig(kubeconfigWith("http://127.0.0.1:8080", ""), nil); err != nil || config.BearerToken != "" {
		t.Errorf("without TLS got %v, %v; want no token", config, err)
	}
}

func TestKubeconfigRefusals(t *testing.T) {
	const server, exec = "https://127.0.0.1:6443", "exec: {apiVersion: client.authentication.k8s.io/v1, "
	good := string(kubeconfigWith(server, ""))
	edited := func(old, replacement string) []byte { return []byte(strings.Replace(good, old, replacement, 1)) }
	for _, c := range []struct {
		kubeconfig []byte
		reason     string
	}{
		{nil, "names no context"},
		{[]byte("users: [hunter2"), "not valid YAML at line 1"},
		{[]byte("hunter2"), "not a kubeconfig"},
		{edited("name: west\n  user:", "name: spare\n  user:"), "not a kubeconfig"},
		{edited("user: west", "user: absent"), `user "absent" is not defined`},
		{edited("cluster: west", "cluster: absent"), `cluster "absent" is not defined`},
		{edited("tls-server-name: api.west", "proxy-url: ftp://u:hunter2@127.0.0.1"), "proxy-url"},
		{edited("tls-server-name: api.west", "certificate-authority-data: YWJj"), "TLS settings"},
		{edited("clusters:", "clusters:\n- {name: spare, cluster: {certificate-authority: ca.pem}}"), `cluster "spare": certificate-authority would read`},
		{kubeconfigWith("https://u:hunter2@127.0.0.1", ""), "server is not a URL"},
		{kubeconfigWith(server, "tokenFile: token"), `user "spare": tokenFile would read`},
		{kubeconfigWith(server, "auth-provider: {name: oidc}"), `auth plugin "oidc"`},
		{kubeconfigWith(server, exec+"command: ./plugin}"), "--allowedExecPlugins does not name"},
		{kubeconfigWith(server, exec+"command: plugin, env: [{name: LD_PRELOAD, value: hunter2}]}"), `sets "LD_PRELOAD"`},
		{kubeconfigWith(server, exec+"command: plugin, env: [{name: PATH, value: hunter2}]}"), `sets "PATH"`},
		{kubeconfigWith(server, "exec: {command: plugin}"), "exec.apiVersion"},
	} {
		_, err := parseKubeconfig(c.kubeconfig, []string{"plugin"})
		if err == nil || !strings.Contains(err.Error(), c.reason) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no credential, for:\n%s", err, c.reason, c.kubeconfig)
		}
	}
}
