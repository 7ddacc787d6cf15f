package material

import (
	"bytes"
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ErrNoRoots means that an object has no key for roots at all.
var ErrNoRoots = errors.New("it has no key ca.crt")

// KeyPairOf reads a Secret, under the keys of Kubernetes or the older ones of Istio.
func KeyPairOf(object metav1.Object) (*model.Secret, error) {
	chain, key := valueOf(object, "tls.crt", "cert"), valueOf(object, "tls.key", "key")
	if len(chain) == 0 || len(key) == 0 {
		return nil, errors.New("it needs the keys tls.crt and tls.key")
	}
	return KeyPair(chain, key)
}

// RootsOf reads a Secret or a ConfigMap, with its revocation list if it has one.
func RootsOf(object metav1.Object) ([]byte, error) {
	roots, list := valueOf(object, "ca.crt", "cacert"), valueOf(object, "ca.crl", "crl")
	switch {
	case len(roots) == 0:
		return nil, ErrNoRoots
	case len(list) > 0 && !bytes.Contains(list, []byte(BeginRevocationList)):
		return nil, errors.New("its revocation list is not PEM")
	}
	return Roots(bytes.Join([][]byte{roots, list}, []byte("\n")))
}

func valueOf(object metav1.Object, key, olderKey string) []byte {
	switch object := object.(type) {
	case *corev1.Secret: // Only a file has StringData.
		return []byte(cmp.Or(object.StringData[key], string(object.Data[key]), object.StringData[olderKey], string(object.Data[olderKey])))
	case *corev1.ConfigMap:
		return []byte(cmp.Or(object.Data[key], string(object.BinaryData[key]), object.Data[olderKey]))
	default:
		return nil
	}
}
