package lab

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// issueCertificates makes an authority and certificates for the members and a client, and returns the members' flags.
func (c *EtcdCluster) issueCertificates() []string {
	dir := c.t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	issue := func(name string, template *x509.Certificate, issuer *tls.Certificate) *tls.Certificate {
		public, private, err := ed25519.GenerateKey(rand.Reader)
		Must(c.t, err)
		template.Subject = pkix.Name{CommonName: name}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		if issuer == nil {
			issuer = &tls.Certificate{Leaf: template, PrivateKey: private}
		}
		cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
		Must(c.t, err)
		key, err := x509.MarshalPKCS8PrivateKey(private)
		Must(c.t, err)
		Must(c.t, os.WriteFile(file(name+".crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
		Must(c.t, os.WriteFile(file(name+".key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
		pair, err := tls.LoadX509KeyPair(file(name+".crt"), file(name+".key"))
		Must(c.t, err)
		return &pair
	}
	ca := issue("ca", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	issue("member", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, ca)
	client := issue("client", &x509.Certificate{}, ca)

	c.CAFile, c.CertFile, c.KeyFile = file("ca.crt"), file("client.crt"), file("client.key")
	c.tls = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{*client}}
	c.tls.RootCAs.AddCert(ca.Leaf)
	return []string{"--client-cert-auth", "--trusted-ca-file=" + c.CAFile, "--cert-file=" + file("member.crt"), "--key-file=" + file("member.key")}
}
