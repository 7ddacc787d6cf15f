package multicluster

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"
)

func shellPlugin(script string, env ...api.ExecEnvVar) *plugin {
	config := &api.ExecConfig{APIVersion: pluginVersions[0], Command: "sh", Args: []string{"-c", script}, Env: env}
	return newPlugin(config, &api.Cluster{}, http.DefaultTransport)
}

func TestPluginRunsAgainOnlyWhenItsTokenIsSpent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/reject" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "status")
	p := shellPlugin(`printf '{"status": {%s}}' "$(cat "$AWS_PROFILE")"`, api.ExecEnvVar{Name: "AWS_PROFILE", Value: file})

	for _, step := range []struct{ prints, path, want string }{
		{`"token": "a", "expirationTimestamp": "2001-01-01T00:00:00Z"`, "/", "a"},
		{`"token": "b"`, "/", "b"},
		{`"token": "c"`, "/", "b"},
		{`"token": "c"`, "/reject", "b"},
		{`"token": "d"`, "/", "c"},
	} {
		if err := os.WriteFile(file, []byte(step.prints), 0o600); err != nil {
			t.Fatal(err)
		}
		last := <-p.last
		last.ran = time.Time{} // as if the pause between runs were over
		p.last <- last
		response, err := (&http.Client{Transport: p}).Get(server.URL + step.path)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if string(got) != "Bearer "+step.want {
			t.Errorf("%+v: sent %q", step, got)
		}
	}
}

func TestPluginFailures(t *testing.T) {
	for _, script := range []string{"exit 1", "echo '{}'", "echo text"} {
		if token, err := shellPlugin(script).token(t.Context(), ""); err == nil {
			t.Errorf("%s gave the token %q", script, token)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := shellPlugin("exec sleep 600").token(ctx, ""); err == nil {
		t.Error("a plugin that hangs gave a token")
	}
}
