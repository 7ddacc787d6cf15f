package istio

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// gatewayNames writes each as NAMESPACE/NAME, and keeps "mesh".
func (t translator) gatewayNames(written []string) ir.Gateways {
	return each(written, func(text string) string {
		namespace, name, qualified := strings.Cut(text, "/")
		switch parts := strings.Split(text, "."); {
		case text == "mesh":
			return text
		case qualified && namespace != ".":
		case !qualified && len(parts) > 1: // It is written as a Service's name.
			namespace, name = parts[1], parts[0]
		default:
			namespace, name = t.source.Ref.Namespace, cmp.Or(name, text)
		}
		return namespace + "/" + strings.ReplaceAll(name, "/", "_") // The Gateway API's names have more slashes.
	})
}

func attachments(set *ir.RouteSet) (all []ir.RouteAttachment) {
	for _, name := range set.Gateways {
		if name != "mesh" {
			all = append(all, ir.RouteAttachment{Gateway: name, To: name, Hosts: set.Hosts})
		}
	}
	return all
}

func (t translator) gateway(spec *networking.Gateway) *ir.Gateway {
	name := t.source.Ref.Namespace + "/" + t.source.Ref.Name
	gateway := &ir.Gateway{Source: t.source, Name: name, Selector: model.NewLabels(spec.GetSelector())}
	for i, written := range spec.GetServers() {
		server := t.server(written)
		server.Name, server.AttachedAs = fmt.Sprint(i, ".", t.source.Ref.Name, ".", t.source.Ref.Namespace), name
		if port := written.GetPort().GetName(); !slices.ContainsFunc(spec.GetServers()[:i], func(s *networking.Server) bool { return s.GetPort().GetName() == port }) {
			server.Name = port + "." + t.source.Ref.Name + "." + t.source.Ref.Namespace
		}
		gateway.Servers = append(gateway.Servers, server)
	}
	return gateway
}

func (t translator) server(spec *networking.Server) ir.Server {
	protocol := strings.ToUpper(spec.GetPort().GetProtocol())
	server := ir.Server{Port: uint16(spec.GetPort().GetNumber()), Closed: serverFault(spec) != ""}
	server.Bind, _ = bindAddress(spec.GetBind())
	if server.Bind.IsUnspecified() {
		server.Bind = netip.Addr{}
	}
	for _, written := range spec.GetHosts() {
		namespace, host, qualified := strings.Cut(written, "/")
		if !qualified {
			namespace, host = "*", written
		} else if namespace == "." {
			namespace = t.source.Ref.Namespace
		}
		server.Hosts = append(server.Hosts, ir.ServerHost{Namespace: namespace, Host: strings.ToLower(host)})
	}
	speaksHTTP := model.Port{Protocol: protocol}.Speaks().IsHTTP()
	if usesTLS(spec) {
		server.TLS = ir.Some(serverTLS(spec.GetTls()))
		mode := server.TLS.Get().Mode
		server.HTTP = (speaksHTTP || protocol == "HTTPS") && (mode == ir.TerminateTLS || mode == ir.TerminateMesh)
	} else {
		server.HTTP, server.RequiresTLS = speaksHTTP, speaksHTTP && spec.GetTls().GetHttpsRedirect()
	}
	return server
}

// usesTLS takes a mode that ends TLS for one under any protocol, where plaintext would be the surprise.
func usesTLS(spec *networking.Server) bool {
	protocol, settings := strings.ToUpper(spec.GetPort().GetProtocol()), spec.GetTls()
	return protocol == "HTTPS" || protocol == "TLS" || settings.GetMode() != networking.ServerTLSSettings_PASSTHROUGH && !settings.GetHttpsRedirect()
}

var (
	serverTLSModes = map[networking.ServerTLSSettings_TLSmode]ir.ServerTLSMode{
		networking.ServerTLSSettings_PASSTHROUGH: ir.PassthroughTLS, networking.ServerTLSSettings_AUTO_PASSTHROUGH: ir.AutoPassthrough,
		networking.ServerTLSSettings_ISTIO_MUTUAL: ir.TerminateMesh,
	}
	clientCertificates = map[networking.ServerTLSSettings_TLSmode]ir.ClientCertificates{
		networking.ServerTLSSettings_MUTUAL: ir.RequiredCertificate, networking.ServerTLSSettings_OPTIONAL_MUTUAL: ir.OptionalCertificate,
	}
	tlsVersions = map[networking.ServerTLSSettings_TLSProtocol]uint16{
		networking.ServerTLSSettings_TLSV1_0: tls.VersionTLS10, networking.ServerTLSSettings_TLSV1_1: tls.VersionTLS11,
		networking.ServerTLSSettings_TLSV1_2: tls.VersionTLS12, networking.ServerTLSSettings_TLSV1_3: tls.VersionTLS13,
	}
	// ciphers are those that every build of Envoy has. One that it lacks gets the whole listener rejected.
	ciphers = strings.Fields(`ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
		ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305 ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA
		AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-SHA AES256-SHA`)
)

func knownCiphers(spec *networking.ServerTLSSettings) []string {
	return slices.DeleteFunc(slices.Clone(spec.GetCipherSuites()), func(name string) bool { return !slices.Contains(ciphers, name) })
}

func credentialNames(spec *networking.ServerTLSSettings) []string {
	if spec.GetCredentialName() != "" {
		return []string{spec.GetCredentialName()}
	}
	return spec.GetCredentialNames()
}

func serverTLS(spec *networking.ServerTLSSettings) ir.ServerTLS {
	settings := ir.ServerTLS{
		Mode: serverTLSModes[spec.GetMode()], Clients: clientCertificates[spec.GetMode()],
		CertificateFile: spec.GetServerCertificate(), KeyFile: spec.GetPrivateKey(), CAFile: spec.GetCaCertificates(), CRLFile: spec.GetCaCrl(),
		SubjectAltNames: model.ListOf(spec.GetSubjectAltNames()...),
		SPKIs:           model.ListOf(spec.GetVerifyCertificateSpki()...), Hashes: model.ListOf(spec.GetVerifyCertificateHash()...),
		MinVersion: tlsVersions[spec.GetMinProtocolVersion()], MaxVersion: tlsVersions[spec.GetMaxProtocolVersion()], Ciphers: model.ListOf(knownCiphers(spec)...),
	}
	names := credentialNames(spec)
	settings.Certificates = model.ListOf(each(names, func(name string) string { return ir.SecretScheme + name })...)
	if roots := append([]string{spec.GetCaCertCredentialName()}, names...); cmp.Or(roots...) != "" {
		settings.Roots = ir.SecretScheme + strings.TrimSuffix(cmp.Or(roots...), ir.RootsSuffix) + ir.RootsSuffix
	}
	return settings
}

// serverFault says why a server cannot be served as it is written, or is empty.
func serverFault(spec *networking.Server) string {
	if _, err := bindAddress(spec.GetBind()); err != nil {
		return fmt.Sprintf("a gateway binds only IP addresses, and not %.60q", spec.GetBind())
	}
	if !usesTLS(spec) {
		return ""
	}
	written := spec.GetTls()
	settings := serverTLS(written)
	isDigest := func(decode func(string) ([]byte, error)) func(string) bool {
		return func(text string) bool { digest, err := decode(text); return err == nil && len(digest) == 32 }
	}
	all := func(texts []string, valid func(string) bool) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !valid(text) })
	}
	switch {
	case written == nil:
		return "its protocol needs tls"
	case slices.Contains(written.GetSubjectAltNames(), ""):
		return "one of its subjectAltNames is empty"
	case settings.Mode != ir.TerminateTLS:
		return ""
	case settings.Certificates.Empty() && (settings.CertificateFile == "" || settings.KeyFile == ""):
		return "it needs credentialName, or serverCertificate and privateKey"
	case settings.Clients != ir.NoClientCertificate && settings.Roots+settings.CAFile == "":
		return "it needs credentialName or caCertificates, to verify clients"
	case settings.Clients != ir.NoClientCertificate && settings.Roots != "" && settings.CRLFile != "":
		return "caCrl goes only with files; a Secret holds its list under ca.crl"
	case len(written.GetCipherSuites()) > 0 && settings.Ciphers.Empty():
		return "Envoy has none of its cipherSuites"
	case !all(written.GetVerifyCertificateSpki(), isDigest(base64.StdEncoding.DecodeString)),
		!all(written.GetVerifyCertificateHash(), isDigest(func(text string) ([]byte, error) { return hex.DecodeString(strings.ReplaceAll(text, ":", "")) })):
		return "a pinned certificate or key is not a SHA-256 digest"
	default:
		return ""
	}
}

func validateGateway(r *Report, spec *networking.Gateway) {
	if len(spec.GetServers()) == 0 {
		r.Refuse("spec.servers", "at least one server is needed")
	}
	for i, server := range spec.GetServers() {
		path, settings := model.ItemPath("spec.servers", i), server.GetTls()
		validatePort(r, path+".port.number", server.GetPort().GetNumber())
		if protocol := strings.ToUpper(server.GetPort().GetProtocol()); protocol == "UDP" || !slices.Contains(model.Protocols, protocol) {
			r.CannotServe(path+".port.protocol", "expected HTTP, HTTPS, GRPC, HTTP2, TLS or TCP, found %.40q", protocol)
		}
		if len(server.GetHosts()) == 0 {
			r.Refuse(path+".hosts", "at least one host is needed")
		}
		for j, host := range server.GetHosts() {
			validateHostPattern(r, model.ItemPath(path+".hosts", j), host[strings.Index(host, "/")+1:])
		}
		if cause := serverFault(server); cause != "" {
			r.Findings = append(r.Findings, r.Locate(model.Error, path, cause, "the server closes the connections for its hosts"))
		} else if len(knownCiphers(settings)) < len(settings.GetCipherSuites()) {
			r.Warn(path+".tls.cipherSuites", "Envoy lacks some of them", "the others are used")
		}
		for field, set := range map[string]bool{"tlsCertificates": len(settings.GetTlsCertificates()) > 0, "ecdhCurves": len(settings.GetEcdhCurves()) > 0, "insecureSkipVerify": settings.GetInsecureSkipVerify().GetValue()} {
			if set {
				r.Warn(path+".tls."+field, "pilotd does not act on it", ignored)
			}
		}
	}
}
