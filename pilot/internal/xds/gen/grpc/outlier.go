package grpc

import (
	"cmp"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

const (
	// defaultFailureThreshold is the share of failed calls, in percent, past which gRPC ejects an endpoint.
	defaultFailureThreshold = 85
	// defaultConsecutiveErrors is Envoy's.
	defaultConsecutiveErrors = 5
)

func ejects(outlier ir.OutlierDetection) bool {
	return outlier.ServerErrors.Get() > 0 || outlier.FailurePercent > 0
}

// failurePercentageEjection is the nearest that gRPC has to counting consecutive
// errors: an endpoint is ejected if it had that many calls in an interval, and nearly all failed.
func failurePercentageEjection(v resolve.Cluster, shards model.EndpointShards) *clusterv3.OutlierDetection {
	outlier := v.Policy.Outlier.Get()
	if !ejects(outlier) {
		return nil
	}
	// Taking the setting away also brings back what the client has ejected.
	most := mostEjected(v, shards)
	if most == 0 {
		return nil
	}
	detection := common.EjectionTiming(outlier)
	detection.MaxEjectionPercent = common.Positive(min(outlier.MaxEjectionPercent, most))
	detection.EnforcingFailurePercentage = wrapperspb.UInt32(100)
	// gRPC ejects above the threshold, not at it.
	detection.FailurePercentageThreshold = wrapperspb.UInt32(min(cmp.Or(outlier.FailurePercent, defaultFailureThreshold), 99))
	detection.FailurePercentageRequestVolume = wrapperspb.UInt32(cmp.Or(outlier.ServerErrors.Get(), defaultConsecutiveErrors))
	// Only endpoints that had calls count, and a tier or a hash may give them all to one.
	detection.FailurePercentageMinimumHosts = wrapperspb.UInt32(1)
	return detection
}

// mostEjected returns the maxEjectionPercent that leaves the client an endpoint. Clients
// eject while the ejected share of all priorities is below it.
func mostEjected(v resolve.Cluster, shards model.EndpointShards) uint32 {
	if v.Name.HasFallback() {
		return 100
	}
	if part := v.Name.Part(); part != "" && part != xds.IPMember {
		return 0
	}
	count := endpoints.Count(v, shards)
	return uint32(100 * max(count-1, 0) / max(count, 1))
}
