package lab

import (
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
)

const systemNamespace = "istio-system"

// MeshRoot waits for a running pilotd to put istio-ca-root-cert in the
// namespace, and returns the roots. Tests share a cluster, so it waits for those
// of the namespace's own CA if it holds one, and else for those of istio-system.
func (n *Namespace) MeshRoot() []byte {
	n.t.Helper()
	path, want := "/api/v1/namespaces/"+n.Name, systemNamespace
	for _, secret := range []string{"cacerts", "istio-ca-secret"} {
		if n.Cluster.do(http.MethodGet, path+"/secrets/"+secret, nil, nil) == nil {
			want = n.Name
		}
	}
	var configMap corev1.ConfigMap
	Eventually(n.t, func() error {
		if err := n.Cluster.do(http.MethodGet, path+"/configmaps/istio-ca-root-cert", nil, &configMap); err != nil {
			return err
		}
		if writer := configMap.Annotations["pilotd.io/control-plane"]; writer != want {
			return fmt.Errorf("the root in %s is from the pilotd of %q, not of %s", n.Name, writer, want)
		}
		return nil
	})
	return []byte(configMap.Data["root-cert.pem"])
}
