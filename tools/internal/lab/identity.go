package lab

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"
)

const systemNamespace = "istio-system"

// Expired returns one of the cluster's tokens as if it had been issued long ago.
// An API server issues none for less than ten minutes, so the lab signs it.
func (n *Namespace) Expired(token string) string {
	n.t.Helper()
	encoding, parts := base64.RawURLEncoding, strings.Split(token, ".")
	claims, err := encoding.DecodeString(parts[1])
	Must(n.t, err)
	claims = regexp.MustCompile(`"(exp|iat|nbf)":\d+`).ReplaceAll(claims, []byte(`"$1":1000000000`))
	signed := parts[0] + "." + encoding.EncodeToString(claims)
	key, err := keyutil.ParsePrivateKeyPEM(n.Cluster.signingKey)
	Must(n.t, err)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key.(*ecdsa.PrivateKey), digest[:])
	Must(n.t, err)
	return signed + "." + encoding.EncodeToString(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
}

// MeshRoot waits for a running pilotd to put istio-ca-root-cert in the
// namespace, and returns the roots. Tests share a cluster, so it waits for those
// of the namespace's own CA if it holds one, and else for those of istio-system.
func (n *Namespace) MeshRoot() []byte {
	n.t.Helper()
	path, want := "/api/v1/namespaces/"+n.Name, systemNamespace
	for _, secret := range []string{"cacerts", "istio-ca-secret", "pilotd-ca-secret"} {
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
