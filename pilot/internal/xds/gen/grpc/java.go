package grpc

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// This file works round what only gRPC for Java does, and reports what cannot be worked round.

// withWildcardCertificates adds, for each DNS name, the name in a certificate that covers it by a wildcard. Java compares
// that as text. It must be a regex, since newer releases would take "*" in an exact name to accept any sibling's certificate.
func withWildcardCertificates(names []ir.TextMatch) []ir.TextMatch {
	for _, name := range names {
		_, parent, _ := strings.Cut(name.Value, ".")
		_, err := netip.ParseAddr(name.Value)
		isDNSName := name.Kind == ir.Exact && err != nil && !strings.ContainsAny(name.Value, "/@*")
		if isDNSName && strings.Contains(parent, ".") {
			names = append(names, ir.TextMatch{Kind: ir.Regex, Value: regexp.QuoteMeta("*." + parent)})
		}
	}
	return names
}

// JavaFindings stand for as long as a Java client has the resource.
func JavaFindings(spec resolve.ResourceSpec, shards model.EndpointShards) []model.Finding {
	finding := model.Finding{Severity: model.Warning}
	switch v := spec.(type) {
	case resolve.Cluster:
		if v.Java && v.Policy.ConnectionPool.Get().HTTP.MaxRequests > 0 {
			finding.Cause = "gRPC for Java does not apply http2MaxRequests without load reports"
			finding.Effect = "its calls to " + v.Name.String() + " have no limit"
			return []model.Finding{finding}
		}
	case resolve.Assignment:
		if v.Java && !v.Backends.Reach.Gateways.Empty() && anyBehindGateway(v.Backends.Reach, shards) {
			finding.Cause = "gRPC for Java cannot send the server name that an east-west gateway needs"
			finding.Effect = "it gets no endpoints of " + v.Name.String() + " on other networks"
			return []model.Finding{finding}
		}
	}
	return nil
}

func anyBehindGateway(reach resolve.Reach, shards model.EndpointShards) bool {
	return slices.ContainsFunc(shards, func(shard model.KeyedShard) bool {
		return slices.ContainsFunc(shard.Endpoints, func(e model.Endpoint) bool {
			_, direct := reach.Via(e.Workload.Network, shard.Key.Cluster)
			return !direct
		})
	})
}
