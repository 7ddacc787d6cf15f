package lab

import (
	"crypto/x509"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"
)

// StartControlPlane starts a cluster for real nodes, which reach its API server at the address that it returns.
// The controller manager and the scheduler come from the folder bin.
func StartControlPlane(t T, bin string) (cluster *APIServer, nodeAddr string) {
	t.Helper()
	a, err := newAPIServer()
	Must(t, err)
	host, port, _ := net.SplitHostPort(a.Addr)
	nodeAddr = StartRelayAt(t, net.JoinHostPort(a.advertised.String(), port), a.Addr).Addr

	// Pods dial the Service "kubernetes", which has the first cluster address.
	a.certPEM, a.keyPEM, err = cert.GenerateSelfSignedCertKey(host, []net.IP{a.advertised.AsSlice(), servicesV4.Addr().Next().AsSlice()}, nil)
	Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.certPEM)
	a.client.Transport.(*http.Transport).TLSClientConfig.RootCAs = roots
	dir := t.TempDir()
	certFile, keyFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	Must(t, os.WriteFile(certFile, a.certPEM, 0o600))
	Must(t, os.WriteFile(keyFile, a.keyPEM, 0o600))

	a.proc.args = slices.DeleteFunc(a.proc.args, func(arg string) bool { return strings.HasPrefix(arg, "--disable-admission-plugins=") })
	a.proc.args = append(a.proc.args, // A flag's last value wins.
		"--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile, "--endpoint-reconciler-type=lease",
		// The lab has neither kube-proxy nor DNS, so webhooks and kubelets are dialled at their own addresses.
		"--enable-aggregator-routing", "--kubelet-preferred-address-types=InternalIP")
	a.proc.endWith(t)
	a.Start(t)

	common := []string{"--kubeconfig=" + a.Kubeconfig(t, Access{}), "--leader-elect=false", "--secure-port=0"}
	StartProgram(t, filepath.Join(bin, "kube-scheduler"), common, nil, "")
	StartProgram(t, filepath.Join(bin, "kube-controller-manager"), slices.Concat(common, []string{
		"--root-ca-file=" + certFile, "--flex-volume-plugin-dir=" + dir,
		"--node-monitor-grace-period=10m", // An emulated node can be late.
	}), nil, "")
	return a, nodeAddr
}
