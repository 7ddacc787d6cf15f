package cache

import (
	"cmp"
	"context"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// identify returns the client behind a stream. If the stream is authenticated,
// the credential decides its namespace and account, and the node may not claim others.
func (e *Engine) identify(ctx context.Context, node *corev3.Node) (client model.Proxy, authenticated bool, err error) {
	caller, authenticated := authn.CallerOf(ctx)
	client = clientOf(node, cmp.Or(caller.Cluster, e.options.Cluster))
	if err := checkClaims(client, xdsClusterOf(node)); err != nil {
		return client, authenticated, err
	}
	if !authenticated {
		return client, false, nil
	}
	deny := func(what, claim string) error {
		return status.Errorf(codes.PermissionDenied, "the node claims %s %q, but its credential is that of %s", what, claim, caller.Identity)
	}
	_, idNamespace := parseNodeID(node.GetId())
	if claim := cmp.Or(node.GetMetadata().GetFields()["NAMESPACE"].GetStringValue(), idNamespace); claim != "" && claim != caller.Namespace {
		return client, true, deny("namespace", claim)
	}
	if claim := client.ServiceAccount; claim != "" && claim != caller.ServiceAccount {
		return client, true, deny("service account", claim)
	}
	client.Namespace, client.ServiceAccount = caller.Namespace, caller.ServiceAccount
	id := podOf(client)
	if pod := e.options.Pods.Get(id.cluster, id.PodKey); pod != nil && !runsAs(pod, caller.ServiceAccount) {
		return client, true, deny("another account's pod", client.Name)
	}
	return client, true, nil
}

func runsAs(pod *model.Pod, account string) bool {
	return cmp.Or(pod.Workload.ServiceAccount, "default") == account
}

// ClientOf returns what the client of one of the engine's sessions says of itself, and whether a credential backs that.
func ClientOf(opened ads.Session) (client model.Proxy, authenticated bool) {
	if s, isOurs := opened.(*session); isOurs {
		return s.claimed, s.authenticated
	}
	return client, false
}
