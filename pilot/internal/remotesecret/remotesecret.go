// Package remotesecret makes the Secret by which a control plane reads another cluster.
package remotesecret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
)

// Options holds the flags of `pilotd remote-secret`, which its errors name.
type Options struct {
	// Name is the remote cluster's ID.
	Name string
	// Kubeconfig and Context reach the remote cluster as an administrator. Empty ones follow kubectl's rules.
	Kubeconfig, Context string
	// Server, TLSServerName and CertificateAuthority, a file, stand in for the kubeconfig's in the Secret.
	Server, TLSServerName, CertificateAuthority string
	// Namespace holds the account in the remote cluster, and the Secret in the control plane's.
	Namespace, ServiceAccount string
	CreateServiceAccount      bool
	// Duration, if set, asks for a token that expires.
	Duration time.Duration
	// Serve has the control plane publish its root in the cluster, and keep the caBundle of the webhook configuration WebhookConfigName there.
	Serve             bool
	WebhookConfigName string
}

func (o Options) validate() error {
	if o.Name == "" {
		return errors.New("--name is required: it is the remote cluster's ID, such as west")
	}
	for _, flag := range []struct {
		name, value string
		problems    []string
	}{
		{"name", o.Name, validation.IsDNS1123Subdomain(strings.ToLower(o.Name))},
		{"namespace", o.Namespace, validation.IsDNS1123Label(o.Namespace)},
		{"service-account", o.ServiceAccount, validation.IsDNS1123Subdomain(o.ServiceAccount)},
	} {
		if len(flag.problems) > 0 {
			return fmt.Errorf("--%s %q: %s", flag.name, flag.value, flag.problems[0])
		}
	}
	if o.Duration != 0 && o.Duration < shortestLifetime {
		return fmt.Errorf("--duration %s: Kubernetes issues no token for less than %s", o.Duration, shortestLifetime)
	}
	return nil
}

// Create prepares the remote cluster and returns the Secret as YAML, once its
// credential has been seen to work. It writes its progress to messages.
func Create(ctx context.Context, options Options, messages io.Writer) ([]byte, error) {
	j := &job{Options: options, messages: messages}
	admin, err := j.connect()
	var secret *corev1.Secret
	if err == nil {
		secret, err = j.makeSecret(ctx, admin)
	}
	if err != nil {
		return nil, errors.New(j.redact(err.Error()))
	}
	document, err := yaml.Marshal(secret)
	return append(document, "---\n"...), err
}

// job is one run of Create.
type job struct {
	Options
	messages io.Writer
	admin    api
	// credentials holds every secret text seen so far.
	credentials []string
}

// connect reaches the remote cluster as its administrator.
func (j *job) connect() (admin *rest.Config, err error) {
	if err := j.validate(); err != nil {
		return nil, err
	}
	j.WebhookConfigName = cmp.Or(j.WebhookConfigName, "pilotd-"+j.Namespace)
	admin, j.admin, err = j.open(j.Context)
	return admin, err
}

func (j *job) open(contextName string) (*rest.Config, api, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = j.Kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: contextName}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, api{}, errors.New("no cluster is configured: name the remote one with --kubeconfig and --context")
	} else if err != nil {
		return nil, api{}, fmt.Errorf("kubeconfig: %w", err)
	}
	j.credentials = append(j.credentials, config.BearerToken, config.Password)
	client, err := newAPI(config)
	if err != nil {
		return nil, api{}, fmt.Errorf("kubeconfig: %w", err)
	}
	return config, client, nil
}

func (j *job) makeSecret(ctx context.Context, admin *rest.Config) (*corev1.Secret, error) {
	cluster, err := j.cluster(admin)
	if err != nil {
		return nil, err
	}
	if err := j.ensureAccount(ctx); err != nil {
		return nil, explain(err, admin.Host, "check the kubeconfig")
	}
	j.warnOfIstiod(ctx)
	token, err := j.token(ctx)
	if err != nil {
		return nil, explain(err, admin.Host, "check the kubeconfig")
	}
	j.credentials = append(j.credentials, token)

	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{j.Name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{j.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{j.Name: {Cluster: j.Name, AuthInfo: j.Name}},
		CurrentContext: j.Name,
	})
	if err != nil {
		return nil, err
	}
	if err := j.prove(ctx, kubeconfig); err != nil {
		return nil, explain(err, cluster.Server, "check --server, --tls-server-name and --certificate-authority")
	}
	return j.secret(kubeconfig), nil
}

// secret is as istioctl's, so that either replaces the other.
func (j *job) secret(kubeconfig []byte) *corev1.Secret {
	secret := &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{
			Name: "istio-remote-secret-" + strings.ToLower(j.Name), Namespace: j.Namespace,
			Labels:      map[string]string{"istio/multiCluster": "true"},
			Annotations: map[string]string{"networking.istio.io/cluster": j.Name},
		},
		StringData: map[string]string{j.Name: string(kubeconfig)},
	}
	if j.Serve {
		secret.Annotations[multicluster.ServeAnnotation] = "true"
	}
	return secret
}

func (j *job) say(format string, args ...any) {
	fmt.Fprintln(j.messages, j.redact(fmt.Sprintf(format, args...)))
}

var userinfo = regexp.MustCompile(`://[^/\s]*@`)

// redact is needed because errors quote URLs, and a proxy's error page may quote the request.
func (j *job) redact(text string) string {
	for _, credential := range j.credentials {
		if credential != "" {
			text = strings.ReplaceAll(text, credential, "REDACTED")
		}
	}
	return userinfo.ReplaceAllString(text, "://REDACTED@")
}
