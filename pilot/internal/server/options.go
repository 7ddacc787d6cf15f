package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
	"github.com/pilotd/pilotd/pilot/internal/repair"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

// Options holds the flags of `pilotd discovery`, under the same names.
type Options struct {
	Kubeconfig string
	// Context is empty for the kubeconfig's current one.
	Context        string
	MeshConfig     string
	NetworksConfig string
	ConfigDir      string
	Namespace      string
	ClusterID      string
	Domain         string
	// Revision is this control plane's value of the label istio.io/rev. Empty means "default".
	Revision string

	Etcd         etcdclient.Options
	EtcdServices []string
	// EtcdAddr and DataDir are for the embedded etcd.
	EtcdAddr string
	DataDir  string

	// An empty address turns that listener off.
	GRPCAddr       string
	SecureGRPCAddr string
	HTTPAddr       string
	MonitoringAddr string
	HTTPSAddr      string
	// HTTPSAddrGiven tells an address that was asked for from the default.
	HTTPSAddrGiven bool

	WebhookConfigName string
	AgentImage        string
	DiscoveryAddress  string
	DefaultTemplate   string
	EnvoyImage        string
	CNI               bool
	Repair            repair.Mode
	ManageGateways    bool
	TakeGatewayClass  string

	CADir               string
	ServingNames        []string
	ReplaceForeignRoots bool
	// CAAddress names an outside CA, whose operator keeps the three files.
	CAAddress, TLSCertFile, TLSKeyFile, CACertFile string

	AckTimeout       time.Duration
	ShutdownDrain    time.Duration
	MaxConnectionAge time.Duration

	RemoteClusterTimeout time.Duration
	RemoteClusterExpiry  time.Duration
	AllowedExecPlugins   []string

	Peers              []string
	WriteFindings      bool
	AutoRegister       bool
	LoadReports        bool
	LoadReportInterval time.Duration
}

var errNoSource = errors.New("no source of endpoints: give --kubeconfig FILE, --configDir DIR or --etcdEndpoints URLS, or run inside a Kubernetes cluster")

func (o *Options) validate() error {
	o.Domain = strings.ToLower(strings.Trim(o.Domain, "."))
	o.Revision = cmp.Or(o.Revision, "default")
	o.DiscoveryAddress = cmp.Or(o.DiscoveryAddress, "istiod."+o.Namespace+".svc:15012")
	switch {
	case len(validation.IsDNS1123Subdomain(o.Domain)) > 0:
		return fmt.Errorf("--domain %q is not a DNS name such as cluster.local", o.Domain)
	case len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return fmt.Errorf("--namespace %q is not a valid namespace name", o.Namespace)
	case len(validation.IsValidLabelValue(o.Revision)) > 0:
		return fmt.Errorf("--revision %q is not a valid value for the label istio.io/rev", o.Revision)
	case o.ClusterID == "":
		return errors.New("--clusterID must not be empty")
	case o.AckTimeout <= 0:
		return errors.New("--ackTimeout must be positive")
	case o.ShutdownDrain < 0:
		return errors.New("--shutdownDrain must not be negative")
	case o.MaxConnectionAge < 0:
		return errors.New("--keepaliveMaxServerConnectionAge must not be negative")
	case !isHost(o.discoveryHost()):
		return fmt.Errorf("--discoveryAddress %q: want HOST:PORT", o.DiscoveryAddress)
	case o.AgentImage == "":
		return errors.New("--agentImage must not be empty")
	case o.EnvoyImage == "":
		return errors.New("--envoyImage must not be empty")
	case o.DefaultTemplate != "" && !slices.Contains(webhook.Templates(), o.DefaultTemplate):
		return fmt.Errorf("--defaultTemplate %q: want one of %s", o.DefaultTemplate, strings.Join(webhook.Templates(), ", "))
	case o.Repair != repair.Off && o.Repair != repair.Label && o.Repair != repair.Delete:
		return fmt.Errorf("--repair %q: want label or delete", o.Repair)
	case o.WebhookConfigName != "" && len(validation.IsDNS1123Subdomain(o.WebhookConfigName)) > 0:
		return fmt.Errorf("--webhookConfigName %q is not a valid object name", o.WebhookConfigName)
	case o.WebhookConfigName != "" && o.HTTPSAddr == "":
		return errors.New("--webhookConfigName needs --httpsAddr")
	case o.RemoteClusterTimeout < 0:
		return errors.New("--remoteClusterTimeout must not be negative")
	case o.RemoteClusterExpiry < 0:
		return errors.New("--remoteClusterExpiry must not be negative")
	case o.SecureGRPCAddr == "" && (o.CADir != "" || len(o.ServingNames) > 0):
		return errors.New("--caDir and --servingNames need --secureGRPCAddr")
	case o.SecureGRPCAddr == "" && len(o.Peers) > 0:
		return errors.New("--peers needs --secureGRPCAddr")
	case o.SecureGRPCAddr == "" && o.AutoRegister:
		return errors.New("--autoRegister needs --secureGRPCAddr")
	case o.LoadReports && o.LoadReportInterval < time.Second:
		return errors.New("--loadReportInterval must be at least 1s")
	}
	for _, peer := range o.Peers {
		if host, _, _ := net.SplitHostPort(peer); !isHost(host) {
			return fmt.Errorf("--peers %q: want HOST:PORT", peer)
		}
	}
	for _, name := range o.ServingNames {
		if !isHost(name) {
			return fmt.Errorf("--servingNames: %q is neither a DNS name in lower case nor an IP address", name)
		}
	}
	return cmp.Or(o.validateOutsideCA(), o.validateEtcd())
}

func (o *Options) validateOutsideCA() error {
	host, _, _ := net.SplitHostPort(o.CAAddress)
	switch given := []string{o.CAAddress, o.TLSCertFile, o.TLSKeyFile, o.CACertFile}; {
	case cmp.Or(given...) == "":
	case slices.Contains(given, ""):
		return errors.New("an outside CA needs all of --caAddress, --tlsCertFile, --tlsKeyFile and --caCertFile")
	case !isHost(host):
		return fmt.Errorf("--caAddress %q: want HOST:PORT", o.CAAddress)
	case o.CADir != "" || o.ReplaceForeignRoots || len(o.ServingNames) > 0:
		return errors.New("with --caAddress pilotd signs and publishes nothing, so it takes no --caDir, --replaceForeignRoots or --servingNames")
	}
	return nil
}

func isHost(name string) bool {
	return net.ParseIP(name) != nil || len(validation.IsDNS1123Subdomain(name)) == 0
}

// localCluster returns how to reach the local API server, or nil if Kubernetes is off.
func (o *Options) localCluster() (*rest.Config, error) {
	if o.Kubeconfig != "" {
		// Not BuildConfigFromFlags, which falls back on another cluster if the file is empty.
		file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.Kubeconfig}).Load()
		if err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
		config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{CurrentContext: o.Context}).ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			err = errors.New("it has no current context with a cluster")
		}
		if err != nil {
			return nil, fmt.Errorf("--kubeconfig %s: %w", o.Kubeconfig, err)
		}
		return config, nil
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading this pod's service account: %w (to run without Kubernetes, unset KUBERNETES_SERVICE_HOST)", err)
	}
	return config, nil
}
