package istio

import (
	"crypto/x509"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/material"
)

// PeerRoots returns the roots of other meshes that a valid MeshConfig, which may be nil, has its workloads trust.
func PeerRoots(spec *meshv1.MeshConfig) (roots []*x509.Certificate) {
	for _, peer := range spec.GetCaCertificates() {
		if isPeerRoot(peer) {
			certs, _ := material.ParseCertificates([]byte(peer.GetPem())) // Validation refuses one that fails.
			roots = append(roots, certs...)
		}
	}
	return roots
}

func peerTrustDomains(spec *meshv1.MeshConfig) model.List[string] {
	var domains []string
	for _, peer := range spec.GetCaCertificates() {
		if isPeerRoot(peer) {
			domains = append(domains, peer.GetTrustDomains()...)
		}
	}
	return model.ListOf(domains...)
}

func isPeerRoot(peer *meshv1.MeshConfig_CertificateData) bool {
	return peer.GetSpiffeBundleUrl() == "" && len(peer.GetCertSigners()) == 0
}

func validatePeerRoots(r *Report, spec *meshv1.MeshConfig) {
	for i, peer := range spec.GetCaCertificates() {
		path := model.ItemPath("caCertificates", i)
		for j, domain := range peer.GetTrustDomains() {
			validateTrustDomain(r, model.ItemPath(path+".trustDomains", j), domain)
		}
		if !isPeerRoot(peer) {
			r.Warn(path, "pilotd takes only a pem, with no spiffeBundleUrl or certSigners", "these roots are not trusted")
		} else if _, err := material.ParseCertificates([]byte(peer.GetPem())); err != nil {
			r.Refuse(path+".pem", "%s", err.Error())
		}
	}
}
