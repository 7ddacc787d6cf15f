package multicluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"
)

const (
	pluginTimeout = 30 * time.Second
	// pluginPause is the least time between runs, however many watches retry.
	pluginPause = time.Second
)

// pluginEnv holds the variables that a secret may set. No list of dangerous
// ones could be complete: every loader and interpreter has its own.
var pluginEnv = []string{"AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_REGION", "AWS_STS_REGIONAL_ENDPOINTS"}

// pluginVersions have the same schema.
var pluginVersions = []string{"client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"}

func checkPlugin(config *api.ExecConfig, allowed []string) error {
	if config.Command == "" || !slices.Contains(allowed, config.Command) {
		return fmt.Errorf("exec would run %q, which --allowedExecPlugins does not name", config.Command)
	}
	for _, variable := range config.Env {
		if !slices.Contains(pluginEnv, variable.Name) {
			return fmt.Errorf("exec.env sets %q, but may set only %s", variable.Name, strings.Join(pluginEnv, ", "))
		}
	}
	if !slices.Contains(pluginVersions, config.APIVersion) {
		return fmt.Errorf("exec.apiVersion %q is not one of %s", config.APIVersion, strings.Join(pluginVersions, ", "))
	}
	return nil
}

// plugin adds an exec plugin's token to requests. client-go's own runner keeps
// every configuration that it has seen for ever, and cannot stop a plugin that hangs.
type plugin struct {
	config  *api.ExecConfig
	cluster *api.Cluster
	next    http.RoundTripper

	// last holds the latest outcome, except while a request looks at it or renews it.
	last chan outcome
}

type outcome struct {
	token       string
	err         error
	ran, expiry time.Time
}

func newPlugin(config *api.ExecConfig, cluster *api.Cluster, next http.RoundTripper) *plugin {
	p := &plugin{config: config, cluster: cluster, next: next, last: make(chan outcome, 1)}
	p.last <- outcome{}
	return p
}

func (p *plugin) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := p.token(request.Context(), "")
	if err != nil {
		return nil, fmt.Errorf("exec plugin %q: %w", p.config.Command, err)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := p.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		_, _ = p.token(request.Context(), token) // The caller's retry gets the outcome.
	}
	return response, err
}

// token runs the plugin if the last token is missing, expired or the rejected one.
func (p *plugin) token(ctx context.Context, rejected string) (string, error) {
	var last outcome
	select {
	case last = <-p.last:
		defer func() { p.last <- last }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	expired := !last.expiry.IsZero() && time.Now().After(last.expiry)
	if (last.token == "" || last.token == rejected || expired) && time.Since(last.ran) > pluginPause {
		token, expiry, err := p.run(ctx)
		if ctx.Err() != nil {
			return "", ctx.Err() // Another request may have more time.
		}
		last = outcome{token: token, err: err, ran: time.Now(), expiry: expiry}
	}
	return last.token, last.err
}

func (p *plugin) run(ctx context.Context) (token string, expiry time.Time, err error) {
	input := clientauth.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: p.config.APIVersion, Kind: "ExecCredential"}}
	if c := p.cluster; p.config.ProvideClusterInfo {
		input.Spec.Cluster = &clientauth.Cluster{
			Server: c.Server, TLSServerName: c.TLSServerName, InsecureSkipTLSVerify: c.InsecureSkipTLSVerify,
			CertificateAuthorityData: c.CertificateAuthorityData, ProxyURL: c.ProxyURL, DisableCompression: c.DisableCompression,
		}
		input.Spec.Cluster.Config.Object = c.Extensions["client.authentication.k8s.io/exec"]
	}
	info, err := json.Marshal(input)
	if err != nil {
		return "", expiry, err
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.config.Command, p.config.Args...)
	cmd.Env = append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info))
	for _, variable := range p.config.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Stderr, cmd.WaitDelay = os.Stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		return "", expiry, err
	}
	var answer clientauth.ExecCredential
	if json.Unmarshal(output, &answer) != nil || answer.Status == nil || answer.Status.Token == "" {
		return "", expiry, errors.New("it printed no ExecCredential with a token; client certificates from a plugin are not supported")
	}
	if answer.Status.ExpirationTimestamp != nil {
		expiry = answer.Status.ExpirationTimestamp.Time
	}
	return answer.Status.Token, expiry, nil
}
