package cache

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Limits on what a client may make the engine remember. Each is far above what a real one needs.
const (
	maxLabels     = 1000
	maxLabelBytes = 64 << 10
	maxClaimBytes = 1024

	maxUnknownNames = 10_000
	// Once all streams together have crowdedUnknownNames, each may have only fewUnknownNames.
	fewUnknownNames, crowdedUnknownNames = 1000, 100_000
)

// checkClaims refuses a client that says too much of itself.
func checkClaims(client model.Proxy, xdsCluster string) error {
	count, size := 0, 0
	for key, value := range client.Labels.All() {
		count, size = count+1, size+len(key)+len(value)
	}
	if count > maxLabels || size > maxLabelBytes {
		return status.Errorf(codes.ResourceExhausted, "a node may have at most %d labels, of %d KiB in all", maxLabels, maxLabelBytes>>10)
	}
	claims := []string{client.Cluster, client.Namespace, client.Name, client.ServiceAccount, client.Locality.String(), client.Network, client.Node, xdsCluster}
	if slices.ContainsFunc(claims, func(claim string) bool { return len(claim) > maxClaimBytes }) {
		return status.Errorf(codes.InvalidArgument, "each name in a node, such as its namespace or its locality, may be at most %d bytes long", maxClaimBytes)
	}
	return nil
}

// countUnknown is called with 1 when a subscription comes to a resolution, and with -1 when it leaves.
func (e *Engine) countUnknown(sub *subscription, by int) {
	if r := sub.resolution; r.named && r.spec == nil {
		sub.session.unknownNames += by
		e.unknownNames += by
	}
}

func (s *session) checkUnknownNames() error {
	limit := maxUnknownNames
	if s.engine.unknownNames > crowdedUnknownNames {
		limit = fewUnknownNames
	}
	if s.unknownNames > limit {
		return status.Errorf(codes.ResourceExhausted, "a stream may subscribe to at most %d names that do not exist", limit)
	}
	return nil
}

// oversizeReporter returns what tells of the resources that do not fit in one stream's responses.
func (e *Engine) oversizeReporter(s *session) func(xds.Type, []string) {
	return func(typ xds.Type, leftOut []string) {
		var findings []model.Finding
		if len(leftOut) > 0 {
			findings = append(findings, model.Finding{
				Severity: model.Error, Object: model.ObjectRef{Kind: "Client", Namespace: s.claimed.Namespace, Name: s.claimed.Name},
				Cause:  fmt.Sprintf("its %s resources together pass the 4 MiB that gRPC accepts", typ),
				Effect: fmt.Sprintf("it does not get the %d largest, such as %s, and their calls fail", len(leftOut), leftOut[len(leftOut)-1]),
			})
		}
		e.options.Findings.Set(fmt.Sprintf("stream/%p/%s", s, typ), findings...)
	}
}
