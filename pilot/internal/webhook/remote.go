package webhook

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
)

// placed returns the reviewer for what follows /inject/ in a path: pairs of a name and a value. It passes over names that it does not know.
func (i injector) placed(place string, meshIn func(cluster string) (Mesh, error)) reviewer {
	values := map[string]string{}
	for pair := range slices.Chunk(strings.Split(place, "/"), 2) {
		if len(pair) == 2 {
			values[pair[0]] = pair[1]
		}
	}
	var err error
	if cluster := values["cluster"]; cluster != "" && cluster != i.mesh.ClusterID {
		i.mesh, err = meshIn(cluster)
	}
	if err != nil {
		i.failures.Inc()
		return func(context.Context, *admissionv1.AdmissionRequest) verdict { return verdict{refusal: err} }
	}
	i.mesh.Network = values["net"]
	return i.review
}
