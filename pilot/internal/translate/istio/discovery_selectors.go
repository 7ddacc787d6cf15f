package istio

import (
	meshv1 "istio.io/api/mesh/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// DiscoverySelectors returns those of a valid MeshConfig, which may be nil.
func DiscoverySelectors(spec *meshv1.MeshConfig) []labels.Selector {
	return each(spec.GetDiscoverySelectors(), func(written *meshv1.LabelSelector) labels.Selector {
		selector, _ := labelSelector(written) // Validation refuses one that fails.
		return selector
	})
}

func validateDiscoverySelectors(r *Report, spec *meshv1.MeshConfig) {
	for i, written := range spec.GetDiscoverySelectors() {
		if _, err := labelSelector(written); err != nil {
			r.Refuse(model.ItemPath("discoverySelectors", i), "%.300s", err.Error())
		}
	}
}

func labelSelector(written *meshv1.LabelSelector) (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(&metav1.LabelSelector{
		MatchLabels: written.GetMatchLabels(),
		MatchExpressions: each(written.GetMatchExpressions(), func(r *meshv1.LabelSelectorRequirement) metav1.LabelSelectorRequirement {
			return metav1.LabelSelectorRequirement{Key: r.GetKey(), Operator: metav1.LabelSelectorOperator(r.GetOperator()), Values: r.GetValues()}
		}),
	})
}
