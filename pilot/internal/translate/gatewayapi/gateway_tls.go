package gatewayapi

import (
	"cmp"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/material"
)

// tlsFaults is what is wrong with a listener's TLS.
type tlsFaults struct {
	refusal, reference Fault
	effect             string
}

const closesHosts = "the listener closes the connections for its hostname"

// server keeps a listener with faulty TLS in its place, or its connections would go to a wider one.
func (b *gatewayBuilder) server(owner parent, listener v1.Listener) (ir.Server, tlsFaults) {
	server := ir.Server{
		Port: uint16(listener.Port), Hosts: []ir.ServerHost{{Namespace: "*", Host: hostnameOf(listener)}}, Isolated: true,
		HTTP: listener.Protocol == v1.HTTPProtocolType || listener.Protocol == v1.HTTPSProtocolType,
	}
	if listener.Protocol == v1.HTTPProtocolType || listener.Protocol == v1.TCPProtocolType {
		return server, tlsFaults{}
	}
	written, settings, faults := ptr.Deref(listener.TLS, v1.ListenerTLSConfig{}), ir.ServerTLS{}, tlsFaults{effect: closesHosts}
	switch mode := ptr.Deref(written.Mode, v1.TLSModeTerminate); {
	case mode == v1.TLSModePassthrough && !server.HTTP:
		settings.Mode = ir.PassthroughTLS
	case mode != v1.TLSModeTerminate || len(written.CertificateRefs) == 0:
		faults.refusal = FaultOf(v1.ListenerReasonUnsupportedValue, "it needs tls.certificateRefs or, under the protocol TLS, the mode Passthrough")
	case len(written.Options) > 0: // One may ask for client certificates.
		faults.refusal = FaultOf(v1.ListenerReasonUnsupportedValue, "pilotd knows no tls.options")
	default:
		b.addCertificates(&settings, &faults, owner.Source.Ref, written.CertificateRefs)
		b.addValidation(&settings, &faults, listener.Port)
	}
	server.TLS = ir.Some(settings)
	server.Closed = settings.Mode != ir.PassthroughTLS && settings.Certificates.Empty() || settings.Clients != ir.NoClientCertificate && settings.Roots == ""
	if !server.Closed {
		faults.effect = "a gateway that has an earlier version keeps that, and any other closes the listener's connections"
	}
	return server, faults
}

// certificate returns the name of a secret, which is empty if the reference itself is at fault. A Secret that is
// broken keeps its name, since gateways may have a good version of it.
func (b *gatewayBuilder) certificate(from model.ObjectRef, ref v1.SecretObjectReference, invalid string) (string, Fault) {
	id := model.ObjectID{Kind: or(ref.Kind, "Secret"), Namespace: or(ref.Namespace, from.Namespace), Name: string(ref.Name)}
	if or(ref.Group, "") != "" || id.Kind != "Secret" || !isHostname(id.Namespace+"."+id.Name) {
		return "", FaultOf(invalid, "expected the name of a Secret, found %s", describe(id))
	}
	if !b.permits(from, id) {
		return "", FaultOf(v1.ListenerReasonRefNotPermitted, "no ReferenceGrant lets it refer to %s", describe(id))
	}
	name := ir.GatewaySecretScheme + id.Namespace + "/" + id.Name
	b.Secrets = append(b.Secrets, name)
	secret, err := b.Referent(id)
	if err == nil {
		_, err = material.KeyPairOf(secret)
	}
	if err != nil {
		return name, FaultOf(invalid, "%s: %s", describe(id), err)
	}
	return name, Fault{}
}

func (b *gatewayBuilder) addCertificates(settings *ir.ServerTLS, faults *tlsFaults, from model.ObjectRef, refs []v1.SecretObjectReference) {
	var names []string
	for _, ref := range refs {
		name, fault := b.certificate(from, ref, string(v1.ListenerReasonInvalidCertificateRef))
		faults.reference = cmp.Or(faults.reference, fault)
		if name != "" {
			names = append(names, name)
		}
	}
	settings.Certificates = model.ListOf(names...)
}

func (b *gatewayBuilder) addValidation(settings *ir.ServerTLS, faults *tlsFaults, port v1.PortNumber) {
	frontend := ptr.Deref(ptr.Deref(b.spec.TLS, v1.GatewayTLSConfig{}).Frontend, v1.FrontendTLSConfig{})
	validation := frontend.Default.Validation
	for _, own := range frontend.PerPort {
		if own.Port == port {
			validation = own.TLS.Validation
		}
	}
	if validation == nil {
		return
	}
	var objects, broken []string
	for _, ref := range validation.CACertificateRefs {
		id := model.ObjectID{Kind: string(ref.Kind), Namespace: or(ref.Namespace, b.gateway.Namespace), Name: string(ref.Name)}
		_, fault := b.roots(b.object.Source.Ref, ref.Group, id, string(v1.ListenerReasonInvalidCACertificateKind))
		faults.reference = cmp.Or(faults.reference, fault)
		switch object := id.Kind + "/" + id.Namespace + "/" + id.Name; fault.Reason {
		case "":
			objects = append(objects, object)
		case string(v1.ListenerReasonInvalidCACertificateRef):
			broken = append(broken, object)
		}
	}
	settings.Clients = ir.RequiredCertificate
	if validation.Mode == v1.AllowInsecureFallback {
		settings.Clients = ir.UnverifiedCertificate
	}
	if len(objects) == 0 {
		faults.refusal = FaultOf(v1.ListenerReasonNoValidCACertificate, "none of the Gateway's caCertificateRefs is valid")
		objects = broken // Gateways may have a good version of those.
	}
	if len(objects) > 0 {
		settings.Roots = ir.GatewaySecretScheme + "roots/" + strings.Join(objects, ",")
		b.Secrets = append(b.Secrets, settings.Roots)
	}
}

// roots returns those of a ConfigMap or a Secret, in PEM.
func (t Translator) roots(from model.ObjectRef, group v1.Group, id model.ObjectID, wrongKind string) ([]byte, Fault) {
	if group != "" || id.Kind != "ConfigMap" && id.Kind != "Secret" || !isHostname(id.Namespace+"."+id.Name) {
		return nil, FaultOf(wrongKind, "expected the name of a ConfigMap or a Secret, found %s", describe(id))
	}
	if !t.permits(from, id) {
		return nil, FaultOf(v1.ListenerReasonRefNotPermitted, "no ReferenceGrant lets it refer to %s", describe(id))
	}
	var roots []byte
	object, err := t.Referent(id)
	if err == nil {
		roots, err = material.RootsOf(object)
	}
	if err != nil {
		return nil, FaultOf(v1.ListenerReasonInvalidCACertificateRef, "%s: %s", describe(id), err)
	}
	return roots, Fault{}
}

func (b *gatewayBuilder) addClientCertificate() (fault Fault) {
	if ref := ptr.Deref(ptr.Deref(b.spec.TLS, v1.GatewayTLSConfig{}).Backend, v1.GatewayBackendTLS{}).ClientCertificateRef; ref != nil {
		b.gateway.ClientCertificate, fault = b.certificate(b.object.Source.Ref, *ref, string(v1.GatewayReasonInvalidClientCertificateRef))
		b.report(b.object, "spec.tls.backend.clientCertificateRef", fault, "calls to backends that ask for a certificate fail")
	}
	return fault
}
