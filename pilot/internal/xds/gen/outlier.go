package gen

import (
	"cmp"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

const (
	// defaultFailureThreshold is the share of failed calls, in percent, past which gRPC ejects an endpoint.
	defaultFailureThreshold = 85
	// defaultConsecutiveErrors is Istio's.
	defaultConsecutiveErrors = 5
)

func ejects(outlier *networking.OutlierDetection) bool {
	return outlier != nil && (fewestErrors(outlier) > 0 || outlier.GetFailurePercentageThreshold().GetValue() > 0)
}

// failurePercentageEjection is the nearest that gRPC has to counting consecutive
// errors: an endpoint is ejected if it had that many calls in an interval, and nearly all failed.
func failurePercentageEjection(v resolve.Cluster, shards model.EndpointShards) *clusterv3.OutlierDetection {
	outlier := v.Policy.Outlier
	if !ejects(outlier) {
		return nil
	}
	// Taking the setting away also brings back what the client has ejected.
	most := mostEjected(v, shards)
	if most == 0 {
		return nil
	}
	detection := ejectionTiming(outlier)
	detection.MaxEjectionPercent = positive(min(outlier.GetMaxEjectionPercent(), most))
	detection.EnforcingFailurePercentage = wrapperspb.UInt32(100)
	// gRPC ejects above the threshold, not at it.
	detection.FailurePercentageThreshold = wrapperspb.UInt32(min(cmp.Or(outlier.GetFailurePercentageThreshold().GetValue(), defaultFailureThreshold), 99))
	detection.FailurePercentageRequestVolume = wrapperspb.UInt32(cmp.Or(fewestErrors(outlier), defaultConsecutiveErrors))
	// Only endpoints that had calls count, and a tier or a hash may give them all to one.
	detection.FailurePercentageMinimumHosts = wrapperspb.UInt32(1)
	return detection
}

// mostEjected returns the maxEjectionPercent that leaves the client an endpoint. Clients
// eject while the ejected share of all priorities is below it.
func mostEjected(v resolve.Cluster, shards model.EndpointShards) int32 {
	if v.Name.HasFallback() {
		return 100
	}
	if part := v.Name.Part(); part != "" && part != xds.IPMember {
		return 0
	}
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	members := merger{Backends: v.Backends, shards: shards, scratch: work}.members()
	count := len(members)
	if v.Preference.Distribute != nil || !v.Backends.Reach.Gateways.Empty() {
		count = 0
		for _, g := range groupMembers(members, v.Preference, resolve.ByLocality) {
			count += len(g.members)
		}
	}
	return int32(100 * max(count-1, 0) / max(count, 1))
}

// fewestErrors returns the lowest of a rule's error counts, or 0 if it turns them all off.
func fewestErrors(outlier *networking.OutlierDetection) uint32 {
	fewest := uint32(defaultConsecutiveErrors)
	if count := outlier.GetConsecutive_5XxErrors(); count != nil {
		fewest = count.GetValue()
	}
	for _, count := range []uint32{gatewayErrors(outlier), outlier.GetConsecutiveLocalOriginFailures().GetValue()} {
		if count > 0 && (fewest == 0 || count < fewest) {
			fewest = count
		}
	}
	return fewest
}

func gatewayErrors(outlier *networking.OutlierDetection) uint32 {
	return cmp.Or(outlier.GetConsecutiveGatewayErrors().GetValue(), uint32(max(outlier.GetConsecutiveErrors(), 0))) //nolint:staticcheck // Older rules have it.
}

// ejectionTiming holds what gRPC and Envoy read alike. Istio has no success-rate ejection, which is on unless told.
func ejectionTiming(outlier *networking.OutlierDetection) *clusterv3.OutlierDetection {
	return &clusterv3.OutlierDetection{
		Interval:             outlier.GetInterval(),
		BaseEjectionTime:     outlier.GetBaseEjectionTime(),
		MaxEjectionPercent:   positive(outlier.GetMaxEjectionPercent()),
		EnforcingSuccessRate: wrapperspb.UInt32(0),
	}
}
