package istio

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

var simpleAlgorithms = map[networking.LoadBalancerSettings_SimpleLB]ir.Algorithm{
	networking.LoadBalancerSettings_LEAST_REQUEST: ir.LeastRequest,
	networking.LoadBalancerSettings_LEAST_CONN:    ir.LeastRequest, //nolint:staticcheck // Older rules have it.
	networking.LoadBalancerSettings_RANDOM:        ir.Random,
	networking.LoadBalancerSettings_PASSTHROUGH:   ir.Passthrough,
}

func (t translator) loadBalancer(path string, settings *networking.LoadBalancerSettings) ir.LoadBalancer {
	hash := settings.GetConsistentHash()
	balancer := ir.LoadBalancer{
		Algorithm: simpleAlgorithms[settings.GetSimple()], RoundRobinChosen: settings.GetSimple() == networking.LoadBalancerSettings_ROUND_ROBIN,
		Hash: optional(hash, hashKey), MinRingSize: hash.GetRingHash().GetMinimumRingSize(), MaglevTableSize: hash.GetMaglev().GetTableSize(),
		Utilization: optional(settings.GetBackendUtilization(), utilization),
		Locality:    locality(settings.GetLocalityLbSetting(), settings.GetZoneAwareLbSetting()),
	}
	switch {
	case hash.GetMaglev() != nil:
		balancer.Algorithm = ir.Maglev
	case hash != nil:
		balancer.Algorithm = ir.RingHash
	case balancer.Utilization.IsSet():
		balancer.Algorithm = ir.Utilization
	}
	if older := hash.GetMinimumRingSize(); older > 0 && balancer.MinRingSize == 0 { //nolint:staticcheck // Older rules have it.
		t.writtenAs(path, ".consistentHash.ringHash.minimumRingSize", ".consistentHash.minimumRingSize")
		balancer.MinRingSize = older
	}
	if warmup := settings.GetWarmup(); warmup != nil || settings.GetWarmupDurationSecs() != nil {
		if warmup == nil {
			t.writtenAs(path, ".warmup", ".warmupDurationSecs")
		}
		balancer.SlowStart = ir.Some(ir.SlowStart{
			Window:         duration(cmp.Or(warmup.GetDuration(), settings.GetWarmupDurationSecs())),
			MinimumPercent: wrapped(warmup.GetMinimumPercent()), Aggression: warmup.GetAggression().GetValue(),
		})
	}
	return balancer
}

func hashKey(hash *networking.LoadBalancerSettings_ConsistentHashLB) ir.HashKey {
	return ir.HashKey{
		Header: strings.ToLower(hash.GetHttpHeaderName()), QueryParameter: hash.GetHttpQueryParameterName(), SourceIP: hash.GetUseSourceIp(),
		Cookie: optional(hash.GetHttpCookie(), func(cookie *networking.LoadBalancerSettings_ConsistentHashLB_HTTPCookie) ir.Cookie {
			attributes := each(cookie.GetAttributes(), func(a *networking.LoadBalancerSettings_ConsistentHashLB_HTTPCookie_Attribute) ir.NameValue {
				return ir.NameValue{Name: a.GetName(), Value: a.GetValue()}
			})
			return ir.Cookie{Name: cookie.GetName(), Path: cookie.GetPath(), TTL: duration(cookie.GetTtl()), Attributes: model.ListOf(attributes...)}
		}),
	}
}

func utilization(settings *networking.LoadBalancerSettings_BackendUtilizationLB) ir.UtilizationWeights {
	return ir.UtilizationWeights{
		Blackout: duration(settings.GetWeightStabilizationPeriod()), Expiration: duration(settings.GetWeightExpirationPeriod()),
		UpdatePeriod: duration(settings.GetWeightUpdatePeriod()), ErrorPenaltyPercent: settings.GetErrorUtilizationPenaltyPercent(),
		Metrics: model.ListOf(settings.GetMetricNamesForComputingUtilization()...),
	}
}

// locality lets a zone-aware setting replace the other.
func locality(setting *networking.LocalityLoadBalancerSetting, zoneAware *networking.ZoneAwareLoadBalancerSetting) ir.Optional[ir.LocalityPolicy] {
	if zoneAware != nil {
		return ir.Some(ir.LocalityPolicy{
			Enabled: wrapped(zoneAware.GetEnabled()), Failover: failovers(zoneAware.GetFailover()), Priority: model.ListOf(zoneAware.GetFailoverPriority()...),
			ZoneAware: true, MinClusterSize: wrapped(zoneAware.GetMinClusterSize()),
		})
	}
	return optional(setting, func(setting *networking.LocalityLoadBalancerSetting) ir.LocalityPolicy {
		return ir.LocalityPolicy{
			Enabled: wrapped(setting.GetEnabled()), Failover: failovers(setting.GetFailover()), Priority: model.ListOf(setting.GetFailoverPriority()...),
			Distribute: model.ListOf(each(setting.GetDistribute(), distribution)...),
		}
	})
}

func failovers[M interface {
	GetFrom() string
	GetTo() string
}](messages []M) model.List[ir.Failover] {
	return model.ListOf(each(messages, func(m M) ir.Failover { return ir.Failover{From: m.GetFrom(), To: m.GetTo()} })...)
}

func distribution(distribute *networking.LocalityLoadBalancerSetting_Distribute) ir.Distribution {
	shares := each(slices.Sorted(maps.Keys(distribute.GetTo())), func(pattern string) ir.LocalityShare {
		return ir.LocalityShare{Pattern: pattern, Percent: distribute.GetTo()[pattern]}
	})
	return ir.Distribution{From: distribute.GetFrom(), To: model.ListOf(shares...)}
}
