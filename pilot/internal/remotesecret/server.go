package remotesecret

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// cluster says how the control plane is to reach the API server, with nothing left in files.
func (j *job) cluster(admin *rest.Config) (*clientcmdapi.Cluster, error) {
	server, err := parseServer(cmp.Or(j.Server, admin.Host))
	if err != nil {
		return nil, err
	}
	authority := admin.CAData
	if file := cmp.Or(j.CertificateAuthority, admin.CAFile); file != "" {
		if authority, err = os.ReadFile(file); err != nil {
			return nil, fmt.Errorf("certificate authority: %w", err)
		}
	}
	switch {
	case len(authority) > 0 || j.CertificateAuthority != "":
		if authority, err = onlyCertificates(authority); err != nil {
			return nil, fmt.Errorf("certificate authority: %w", err)
		}
	case admin.Insecure:
		return nil, errors.New("the kubeconfig skips TLS verification, which the secret must not: give the cluster's CA with --certificate-authority")
	default:
		j.say("warning: the kubeconfig names no certificate authority, so pilotd will rely on its system's roots")
	}
	if isLoopback(server.Hostname()) {
		j.say("warning: %s is a loopback address, which a pilotd in a pod or on another machine cannot reach; give another with --server", server)
	}
	if admin.Proxy != nil {
		j.say("warning: the kubeconfig's proxy-url is left out of the secret")
	}
	return &clientcmdapi.Cluster{
		Server: server.String(), TLSServerName: cmp.Or(j.TLSServerName, admin.ServerName), CertificateAuthorityData: authority,
	}, nil
}

// onlyCertificates keeps a private key that shares the CA's file out of the Secret.
func onlyCertificates(bundle []byte) ([]byte, error) {
	certificates, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(certificates...)
}

func parseServer(text string) (*url.URL, error) {
	if strings.ContainsAny(text, "@?#") {
		return nil, errors.New("the server address must not hold a user, a password or a query")
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	scheme, rest, _ := strings.Cut(text, "://")
	if !strings.EqualFold(scheme, "https") {
		return nil, fmt.Errorf("server %q: a token is sent only over https", text)
	}
	// Brackets cannot be guessed: fd00::1:6443 is an address as well as an address and a port.
	if host, _, _ := strings.Cut(rest, "/"); strings.Count(host, ":") > 1 && !strings.HasPrefix(host, "[") {
		return nil, fmt.Errorf("server %q: put an IPv6 address in brackets, as in --server 'https://[fd00::1]:6443'", text)
	}
	server, err := url.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("server: %w", err)
	}
	if server.Hostname() == "" {
		return nil, fmt.Errorf("server %q has no host", text)
	}
	return server, nil
}

// isLoopback includes the unspecified address, which dials the same machine.
func isLoopback(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.Unmap().IsUnspecified()
	}
	return strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost")
}
