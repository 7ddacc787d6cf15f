package bootstrap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Options describe a workload and its control plane. Every field is optional.
type Options struct {
	// ServerURI is HOST:PORT or a gRPC target such as unix:///run/xds.
	// The default is 127.0.0.1:15010.
	ServerURI string
	// Name is the workload's name; in Kubernetes, the pod's. The default is "client".
	Name string
	// Namespace is where short service names resolve. The default is "default".
	Namespace string
	// ClusterID names the workload's cluster. The default is "Kubernetes".
	ClusterID string
	// Domain is the cluster's DNS suffix. The default is "cluster.local".
	Domain string
	// IPs are the workload's addresses. The default is 127.0.0.1, since Istio's
	// node id must hold one.
	IPs      []netip.Addr
	Labels   map[string]string
	Locality Locality
	// Metadata holds further keys of the node's metadata, such as NETWORK or XDS_SNI,
	// with their values in JSON. A key that another option writes wins.
	Metadata map[string]json.RawMessage
	// CertDir, if set, adds the certificate provider "default", which reads
	// cert-chain.pem, key.pem and root-cert.pem in that folder.
	CertDir string
	// CertRefresh is how often gRPC reads those files. The default is 15 minutes.
	CertRefresh time.Duration
	// FallbackServerURIs are tried in order when ServerURI cannot be reached and gRPC lacks
	// a resource (gRFC A71). A library without that feature uses only ServerURI.
	FallbackServerURIs []string
	// IgnoreResourceDeletion has gRPC keep a listener or cluster that a server stops sending (gRFC A53),
	// and asks pilotd to leave it the routes and endpoints of those.
	IgnoreResourceDeletion bool
}

// Locality is where the workload runs.
type Locality struct {
	Region  string `json:"region,omitempty"`
	Zone    string `json:"zone,omitempty"`
	SubZone string `json:"sub_zone,omitempty"`
}

// New returns the bootstrap of a proxyless gRPC workload that reaches its
// control plane in plaintext. Both pilotd and istiod understand it.
func New(o Options) (Config, error) {
	o.ServerURI = cmp.Or(o.ServerURI, "127.0.0.1:15010")
	o.Name = cmp.Or(o.Name, "client")
	o.Namespace = cmp.Or(o.Namespace, "default")
	o.ClusterID = cmp.Or(o.ClusterID, "Kubernetes")
	o.Domain = cmp.Or(o.Domain, "cluster.local")
	if len(o.IPs) == 0 {
		o.IPs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	if err := o.validate(); err != nil {
		return nil, err
	}
	providers, err := o.certificateProviders()
	if err != nil {
		return nil, err
	}
	ips := make([]string, len(o.IPs))
	for i, ip := range o.IPs {
		ips[i] = ip.String()
	}
	data, err := json.MarshalIndent(content{
		Servers: o.servers(),
		Node: node{
			ID:       fmt.Sprintf("sidecar~%s~%s.%s~%[3]s.svc.%s", ips[0], o.Name, o.Namespace, o.Domain),
			Locality: o.Locality,
			Metadata: metadata{
				Generator:       "grpc",
				Namespace:       o.Namespace,
				ClusterID:       o.ClusterID,
				InstanceIPs:     strings.Join(ips, ","),
				Labels:          o.Labels,
				IgnoresDeletion: o.IgnoreResourceDeletion,
				extra:           o.Metadata,
			},
		},
		ServerListenerTemplate: "xds.istio.io/grpc/lds/inbound/%s",
		CertificateProviders:   providers,
	}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode bootstrap: %w", err)
	}
	return append(data, '\n'), nil
}

func (o Options) servers() (servers []server) {
	features := []string{"xds_v3"}
	if o.IgnoreResourceDeletion {
		features = append(features, "ignore_resource_deletion")
	}
	for _, uri := range append([]string{o.ServerURI}, o.FallbackServerURIs...) {
		servers = append(servers, server{URI: uri, ChannelCreds: []channelCreds{{Type: "insecure"}}, Features: features})
	}
	return servers
}

func (o Options) certificateProviders() (map[string]certificateProvider, error) {
	if o.CertDir == "" {
		return nil, nil
	}
	// The workload may have another working directory.
	dir, err := filepath.Abs(o.CertDir)
	if err != nil {
		return nil, fmt.Errorf("certificate folder %q: %w", o.CertDir, err)
	}
	refresh := cmp.Or(o.CertRefresh, 15*time.Minute).Round(time.Millisecond)
	if refresh <= 0 {
		return nil, fmt.Errorf("certificate refresh interval %s: want at least 1ms", o.CertRefresh)
	}
	return map[string]certificateProvider{"default": {Plugin: fileWatcher, Config: certificateFiles{
		Certificate:     filepath.Join(dir, "cert-chain.pem"),
		PrivateKey:      filepath.Join(dir, "key.pem"),
		Roots:           filepath.Join(dir, "root-cert.pem"),
		RefreshInterval: strconv.FormatFloat(float64(refresh.Milliseconds())/1000, 'f', -1, 64) + "s",
	}}}, nil
}

var namespacePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (o Options) validate() error {
	if err := validateServer(o.ServerURI); err != nil {
		return fmt.Errorf("server address %q: %w", o.ServerURI, err)
	}
	for i, uri := range o.FallbackServerURIs {
		if err := validateServer(uri); err != nil {
			return fmt.Errorf("fallback server address %q: %w", uri, err)
		}
		// gRPC tells its servers apart by their addresses.
		if uri == o.ServerURI || slices.Contains(o.FallbackServerURIs[:i], uri) {
			return fmt.Errorf("fallback server address %q: it is named twice", uri)
		}
	}
	if !namespacePattern.MatchString(o.Namespace) {
		return fmt.Errorf("namespace %q: want at most 63 lower-case letters, digits and inner hyphens", o.Namespace)
	}
	if strings.ContainsFunc(o.Name, breaksNodeID) {
		return fmt.Errorf("name %q: a node id cannot hold white space or '~'", o.Name)
	}
	if strings.ContainsFunc(o.Domain, breaksNodeID) {
		return fmt.Errorf("domain %q: a node id cannot hold white space or '~'", o.Domain)
	}
	for _, ip := range o.IPs {
		if !ip.IsValid() || ip.Zone() != "" {
			return fmt.Errorf("IP %q: want an IPv4 or IPv6 address without a zone", ip)
		}
	}
	if _, ok := o.Labels[""]; ok {
		return errors.New("a label has an empty key")
	}
	return nil
}

func breaksNodeID(r rune) bool { return r == '~' || unicode.IsSpace(r) }

// validateServer catches the mistakes that gRPC would accept and then retry for ever.
func validateServer(uri string) error {
	switch {
	case strings.ContainsFunc(uri, unicode.IsSpace):
		return errors.New("it holds white space")
	case strings.HasPrefix(uri, "http://"), strings.HasPrefix(uri, "https://"), strings.HasPrefix(uri, "grpc://"):
		return errors.New("gRPC does not dial such URLs; give HOST:PORT")
	case strings.Contains(uri, "://"), strings.HasPrefix(uri, "unix:"), strings.HasPrefix(uri, "unix-abstract:"):
		return nil
	}
	host, port, err := net.SplitHostPort(uri)
	if err != nil || host == "" {
		return errors.New("want HOST:PORT, [IPv6]:PORT or unix:///PATH")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return errors.New("the port must be a number from 1 to 65535")
	}
	return nil
}
