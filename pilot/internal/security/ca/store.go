package ca

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

const (
	pluggedSecret    = "cacerts"
	selfSignedSecret = "istio-ca-secret"
	// separateSecret takes selfSignedSecret's place beside another CA, whose istiod might load that one.
	separateSecret = "pilotd-ca-secret"
	// secretType marks one that pilotd or istiod made.
	secretType = "istio.io/ca-root"
	// mountedDir is where Istio's chart mounts the plugged secret.
	mountedDir = "/etc/cacerts"
)

// ErrNoRoot means that a store is empty, as opposed to broken or out of reach.
var ErrNoRoot = errors.New("there is no CA")

var errOutage = errors.New("the API server did not answer")

// Store says where the CA is kept: in Dir if that is set, else in the mounted
// folder if it holds one, else in Cluster's secrets.
type Store struct {
	Dir string
	// Cluster is nil if Kubernetes is off.
	Cluster   *kubeclient.Client
	Namespace string
}

// Location is a folder or a secret.
type Location struct {
	name string
	// dir is set for a folder that pilotd may write to, and secret for a secret.
	dir, secret string
}

func (s Store) secretLocation(name string) Location {
	return Location{name: "secret " + s.Namespace + "/" + name, secret: name}
}

// Open returns the stored CA and where it was found. It writes nothing, and
// never passes over a broken CA for the next in line.
func (s Store) Open(ctx context.Context) (signer *Signer, location Location, err error) {
	stored, location, err := s.read(ctx)
	if err == nil {
		signer, err = stored.signer()
	}
	if err != nil {
		return nil, location, fmt.Errorf("%s: %w", location.name, err)
	}
	return signer, location, nil
}

func (s Store) read(ctx context.Context) (stored keyCertBundle, location Location, err error) {
	if s.Dir != "" {
		stored, err = readSettledDir(s.Dir)
		return stored, Location{name: "folder " + s.Dir, dir: s.Dir}, err
	}
	if stored, err = readDir(mountedDir); !errors.Is(err, ErrNoRoot) || s.Cluster == nil {
		return stored, Location{name: "folder " + mountedDir}, err
	}
	if stored, err = s.readSecret(ctx, pluggedSecret); !errors.Is(err, ErrNoRoot) {
		return stored, s.secretLocation(pluggedSecret), err
	}
	for _, name := range []string{selfSignedSecret, separateSecret} {
		if stored, err = s.readSecret(ctx, name); !errors.Is(err, ErrNoRoot) {
			// istiod takes this secret's signing certificate for the root, whatever else it holds.
			delete(stored, istioLayout.roots)
			return stored, s.secretLocation(name), err
		}
	}
	return nil, s.secretLocation(selfSignedSecret), ErrNoRoot
}

func (s Store) secrets() kubeclient.Resource {
	return kubeclient.Resource{Version: "v1", Plural: "secrets", Namespace: s.Namespace}
}

func (s Store) readSecret(ctx context.Context, name string) (keyCertBundle, error) {
	var secret corev1.Secret
	err := s.Cluster.Get(ctx, s.secrets(), name, &secret)
	if kubeclient.IsNotFound(err) {
		return nil, ErrNoRoot
	} else if kubeclient.IsOutage(err) {
		return nil, fmt.Errorf("%w: %w", errOutage, err)
	}
	return secret.Data, err
}

// create stores root, unless another replica was first.
func (s Store) create(ctx context.Context, root keyCertBundle) error {
	if s.Dir != "" {
		return createDir(s.Dir, root)
	}
	name, err := s.nameForNewRoot(ctx)
	if err != nil {
		return err
	}
	if err := s.createSecret(ctx, name, root); err != nil && !kubeclient.IsConflict(err) {
		return fmt.Errorf("creating secret %s/%s: %w", s.Namespace, name, err)
	}
	return nil
}

func (s Store) createSecret(ctx context.Context, name string, content keyCertBundle) error {
	return s.Cluster.Create(ctx, s.secrets(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: secretType, Data: content})
}

var errChanged = errors.New("something else has changed it meanwhile")

// isLike reports whether two readings of a store have the same CAs in the same roles.
func (b keyCertBundle) isLike(other keyCertBundle) bool {
	return !slices.ContainsFunc([]string{istioLayout.cert, standbyPrefix + istioLayout.cert, standbyRoleName}, func(name string) bool {
		return !bytes.Equal(b[name], other[name])
	})
}

// replace writes some parts of a store in one step, if it still holds last.
func (s Store) replace(ctx context.Context, location Location, last, parts keyCertBundle) error {
	if location.dir != "" {
		return replaceDir(location.dir, last, parts)
	}
	var secret corev1.Secret
	if err := s.Cluster.Get(ctx, s.secrets(), location.secret, &secret); err != nil || !last.isLike(secret.Data) {
		return cmp.Or(err, errChanged)
	}
	for name, data := range parts {
		if len(data) > 0 || len(secret.Data[name]) > 0 {
			secret.Data[name] = data
		}
		if len(data) == 0 && strings.HasPrefix(name, standbyPrefix) {
			delete(secret.Data, name)
		}
	}
	err := s.Cluster.Replace(ctx, s.secrets(), &secret)
	if kubeclient.IsConflict(err) {
		return errChanged
	}
	return err
}

// nameForNewRoot takes Istio's name only if it is known that no other CA serves the namespace.
func (s Store) nameForNewRoot(ctx context.Context) (string, error) {
	var configMap corev1.ConfigMap
	switch err := s.Cluster.Get(ctx, configMapsIn(s.Namespace), RootConfigMap, &configMap); {
	case kubeclient.IsOutage(err):
		return "", fmt.Errorf("%w: %w", errOutage, err)
	case kubeclient.IsNotFound(err), err == nil && !publishedIn(&configMap).foreign:
		return selfSignedSecret, nil
	}
	return separateSecret, nil
}
