package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

// DefaultTrustDomain is that of a mesh which names none.
const DefaultTrustDomain = "cluster.local"

// Issuer is what a command needs to sign certificates as a running server would.
type Issuer struct {
	*ca.Signer
	TrustDomain string
	// Doubt, if set, is why the trust domain is only the one that the CA was made for.
	Doubt error
}

// OpenIssuer returns the CA that a server with these options uses, and never creates one.
// It looks for the mesh's trust domain unless one is given.
func OpenIssuer(ctx context.Context, options Options, trustDomain string) (Issuer, error) {
	var local *kubeclient.Client
	if options.CADir == "" {
		cluster, err := options.localCluster()
		if err != nil {
			return Issuer{}, err
		}
		if cluster != nil {
			if local, err = kubeclient.New(cluster, slog.New(slog.DiscardHandler), nil); err != nil {
				return Issuer{}, fmt.Errorf("connecting to Kubernetes: %w", err)
			}
			defer local.Close()
		}
	}
	signer, _, err := options.caStore(local).Open(ctx)
	if errors.Is(err, ca.ErrNoRoot) {
		err = fmt.Errorf("%w; give the --kubeconfig, --caDir or --dataDir of a pilotd discovery that has run", err)
	}
	if err != nil || trustDomain != "" {
		return Issuer{Signer: signer, TrustDomain: trustDomain}, err
	}
	switch trustDomain, err = options.findTrustDomain(ctx, local, signer); {
	case kubeclient.IsForbidden(err): // The right to read the CA is enough.
		return Issuer{Signer: signer, TrustDomain: cmp.Or(signer.MadeFor(), DefaultTrustDomain), Doubt: err}, nil
	case err != nil:
		return Issuer{}, fmt.Errorf("cannot tell the mesh's trust domain, so give --trustDomain: %w", err)
	}
	return Issuer{Signer: signer, TrustDomain: trustDomain}, nil
}

func (o *Options) findTrustDomain(ctx context.Context, local *kubeclient.Client, signer *ca.Signer) (string, error) {
	if o.MeshConfig != "" {
		mesh, err := os.ReadFile(o.MeshConfig)
		if err != nil {
			return "", err
		}
		return trustDomainIn(o.MeshConfig, mesh)
	}
	if local == nil {
		return DefaultTrustDomain, nil
	}
	// These are the ConfigMaps of pilotd's chart and of Istio's.
	names := []string{"pilotd", "istio"}
	if o.Revision != "" && o.Revision != "default" {
		names = append([]string{"pilotd-" + o.Revision}, names...)
	}
	for _, name := range names {
		var configMap corev1.ConfigMap
		err := local.Get(ctx, kubeclient.Resource{Version: "v1", Plural: "configmaps", Namespace: o.Namespace}, name, &configMap)
		place := "ConfigMap " + o.Namespace + "/" + name
		if err != nil && !kubeclient.IsNotFound(err) {
			return "", fmt.Errorf("%s: %w", place, err)
		}
		if mesh, found := configMap.Data["mesh"]; found {
			return trustDomainIn(place, []byte(mesh))
		}
	}
	// The server runs outside the cluster.
	return cmp.Or(signer.MadeFor(), DefaultTrustDomain), nil
}

// trustDomainIn reads only that field, since Istio's MeshConfig may be newer than this build's.
func trustDomainIn(place string, meshConfig []byte) (string, error) {
	var mesh struct {
		JSONName  string `json:"trustDomain"`
		ProtoName string `json:"trust_domain"`
	}
	if err := yaml.Unmarshal(meshConfig, &mesh); err != nil {
		return "", fmt.Errorf("%s: %w", place, err)
	}
	return cmp.Or(mesh.JSONName, mesh.ProtoName, DefaultTrustDomain), nil
}
