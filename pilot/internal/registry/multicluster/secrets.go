package multicluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const secretSelector = "istio/multiCluster=true"

// claim is one key of a secret: a way to reach the cluster of that name.
type claim struct {
	cluster string
	secret  kubeclient.Key
	created time.Time
	digest  [sha256.Size]byte
	// config is nil if the kubeconfig is refused, and refusal then says why.
	config  *rest.Config
	refusal error
	// expires is zero unless the credential tells.
	expires time.Time
	served  bool
}

func claimsOf(secret *corev1.Secret, allowedPlugins []string) []claim {
	var claims []claim
	for cluster, data := range secret.Data {
		c := claim{
			cluster: cluster, secret: kubeclient.Key{Namespace: secret.Namespace, Name: secret.Name},
			created: secret.CreationTimestamp.Time, digest: sha256.Sum256(data), served: secret.Annotations[ServeAnnotation] == "true",
		}
		c.config, c.refusal = parseKubeconfig(data, allowedPlugins)
		c.expires = expiryOf(c.config)
		claims = append(claims, c)
	}
	return claims
}

func (c claim) finding(severity model.Severity, cause, effect string) model.Finding {
	return model.Finding{
		Severity: severity, Object: model.ObjectRef{Kind: "Secret", Namespace: c.secret.Namespace, Name: c.secret.Name},
		Field: "data." + c.cluster, Cause: cause, Effect: effect,
	}
}

// elect picks each cluster's claim: one that is not refused, then the oldest
// secret, then the first by name. It depends on nothing but its arguments, so replicas agree.
func elect(secrets map[kubeclient.Key][]claim, localID string) (winners map[string]claim, findings []model.Finding) {
	var claims []claim
	for _, ofSecret := range secrets {
		claims = append(claims, ofSecret...)
	}
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(model.TrueFirst(a.refusal == nil, b.refusal == nil), a.created.Compare(b.created), cmp.Compare(a.secret.Name, b.secret.Name))
	})
	winners = map[string]claim{}
	for _, c := range claims {
		if c.cluster == localID {
			findings = append(findings, c.finding(model.Warning, "this is the id of the local cluster", "the key is ignored"))
			continue
		}
		winner, taken := winners[c.cluster]
		if !taken {
			winners[c.cluster] = c
		}
		if c.refusal != nil {
			findings = append(findings, c.finding(model.Error, c.refusal.Error(),
				"the kubeconfig is refused, and the cluster's last working one, if any, stays in use"))
		} else if taken {
			findings = append(findings, c.finding(model.Warning,
				fmt.Sprintf("secret %s names the same cluster and takes precedence", winner.secret.Name), "the key is ignored while that one does"))
		}
	}
	return winners, findings
}
