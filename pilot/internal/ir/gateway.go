package ir

import (
	"net/netip"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Gateway is some servers, for the gateway proxies that it selects.
type Gateway struct {
	*Source
	// Name is how routes name it.
	Name string
	// Namespace, unless empty, is the only one whose proxies it selects.
	Namespace string
	Selector  model.Labels
	// Service, unless empty, is a host whose workloads are selected too.
	Service string
	// OwnPorts means that proxies bind the servers' ports, and not the target ports of the services that select them.
	OwnPorts bool
	Servers  []Server
	// Target is how a policy names it. It is unset for one that only selectors reach. Class is its GatewayClass.
	Target ObjectName
	Class  string
	// ClientCertificate, unless empty, is the secret that it shows to backends under a BackendTLS.
	ClientCertificate string
}

// Server takes the connections to a port that are for some hosts.
type Server struct {
	// Name is unique in the mesh.
	Name string
	// AttachedAs is the RouteAttachment.To of its routes.
	AttachedAs string
	Port       uint16
	Bind       netip.Addr
	// HTTP routes each request. Otherwise whole connections are routed.
	HTTP  bool
	Hosts []ServerHost
	TLS   Optional[ServerTLS]
	// RequiresTLS redirects plaintext requests to HTTPS.
	RequiresTLS bool
	// Isolated keeps its routes from the hosts for which its port has a more specific server.
	Isolated bool
	// Closed keeps its hosts from other servers, and closes their connections.
	Closed bool
}

// ServerHost is a host, which may start with "*", for the routes of a namespace, which may be "*".
type ServerHost struct {
	Namespace, Host string
}

// ServerTLS is what a server does with TLS.
type ServerTLS struct {
	Mode ServerTLSMode
	// Certificates and Roots name secrets, which come before files on the proxy.
	Certificates                              model.List[string]
	Roots                                     string
	CertificateFile, KeyFile, CAFile, CRLFile string
	Clients                                   ClientCertificates
	// Each of these, unless empty, lists the only clients that pass.
	SubjectAltNames, SPKIs, Hashes model.List[string]
	// The versions are as in crypto/tls, and 0 for the default.
	MinVersion, MaxVersion uint16
	Ciphers                model.List[string]
}

// ServerTLSMode says who ends TLS.
type ServerTLSMode string

// The modes. AutoPassthrough routes by the server name that a client in the mesh makes of its cluster.
const (
	TerminateTLS    ServerTLSMode = ""
	TerminateMesh   ServerTLSMode = "ISTIO_MUTUAL"
	PassthroughTLS  ServerTLSMode = "PASSTHROUGH"
	AutoPassthrough ServerTLSMode = "AUTO_PASSTHROUGH"
)

// ClientCertificates says what a server asks of its clients.
type ClientCertificates string

// The demands. An Unverified certificate is asked for, and passes whatever it is.
const (
	NoClientCertificate   ClientCertificates = ""
	RequiredCertificate   ClientCertificates = "required"
	OptionalCertificate   ClientCertificates = "optional"
	UnverifiedCertificate ClientCertificates = "unverified"
)

// RouteAttachment offers a RouteSet to the servers of a gateway that are AttachedAs To, for some hosts.
type RouteAttachment struct {
	Gateway, To string
	Hosts       []string
}

// BackendTLS says how gateways secure their connections to some services. It comes before a BackendPolicy.
type BackendTLS struct {
	*Source
	Ports []NamedPort
	TLS   ClientTLS
	// Closed means that the servers cannot be verified, and so are not called.
	Closed bool
}

// NamedPort is one port of a host or, without a name, all.
type NamedPort struct {
	Host, Name string
}

// SecretScheme starts the name of a Secret in the namespace of the gateway that asks. With RootsSuffix, the name is that of its roots.
const (
	SecretScheme = "kubernetes://"
	RootsSuffix  = "-cacert"
)

// GatewaySecretScheme starts the name of what a Gateway refers to: NAMESPACE/NAME for a Secret's certificate, or for roots
// "roots/" and then KIND/NAMESPACE/NAME of each object that holds some, with commas between.
const GatewaySecretScheme = "kubernetes-gateway://"

// SystemRoots names the secret with the proxy's own roots.
const SystemRoots = "file-root:system"
