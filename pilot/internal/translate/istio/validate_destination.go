package istio

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxMaglevTableSize is Envoy's limit.
const maxMaglevTableSize = 5_000_011

func validateDestinationRule(r *Report, spec *networking.DestinationRule) {
	validateHostPattern(r, "spec.host", spec.GetHost())
	validateExportTo(r, "spec.exportTo", spec.GetExportTo())
	validateSelector(r, "spec.workloadSelector.matchLabels", spec.GetWorkloadSelector().GetMatchLabels())
	validateTrafficPolicy(r, "spec.trafficPolicy", spec.GetTrafficPolicy(), nil)
	seen := map[string]bool{}
	for i, subset := range spec.GetSubsets() {
		path := model.ItemPath("spec.subsets", i)
		if !dnsLabel.MatchString(subset.GetName()) {
			r.Refuse(path+".name", "expected a name of letters, digits and dashes, found %.60q", subset.GetName())
		} else if seen[subset.GetName()] {
			r.Warn(path+".name", "an earlier subset has this name", "this one is ignored")
		}
		seen[subset.GetName()] = true
		ValidateLabels(r, path+".labels", subset.GetLabels())
		validateTrafficPolicy(r, path+".trafficPolicy", subset.GetTrafficPolicy(), spec.GetTrafficPolicy().GetTls())
	}
}

// portPolicy is what a traffic policy has in common with its port-level settings.
type portPolicy interface {
	GetLoadBalancer() *networking.LoadBalancerSettings
	GetConnectionPool() *networking.ConnectionPoolSettings
	GetOutlierDetection() *networking.OutlierDetection
	GetTls() *networking.ClientTLSSettings
}

func validateTrafficPolicy(r *Report, path string, policy *networking.TrafficPolicy, inheritedTLS *networking.ClientTLSSettings) {
	validatePortPolicy(r, path, policy)
	seen := map[uint32]bool{}
	for i, forPort := range policy.GetPortLevelSettings() {
		path := model.ItemPath(path+".portLevelSettings", i)
		r.BeyondIstio(func() { validatePort(r, path+".port.number", forPort.GetPort().GetNumber()) })
		validatePortPolicy(r, path, forPort)
		number := forPort.GetPort().GetNumber()
		if seen[number] {
			r.note(path, fmt.Sprintf("an earlier item is for port %d too", number), "this one is ignored")
		}
		seen[number] = true
		if forPort.GetTls() == nil && cmp.Or(policy.GetTls(), inheritedTLS).GetMode() != networking.ClientTLSSettings_DISABLE {
			r.note(path+".tls", "it is missing, and a port's settings do not inherit the rule's", "calls to this port are in plaintext, unless its servers are STRICT")
		}
	}
}

func validatePortPolicy(r *Report, path string, policy portPolicy) {
	validateLocalitySetting(r, path+".loadBalancer.localityLbSetting", policy.GetLoadBalancer().GetLocalityLbSetting())
	r.BeyondIstio(func() { validateLoadBalancer(r, path+".loadBalancer", policy.GetLoadBalancer()) })
	validateClientTLS(r, path+".tls", policy.GetTls())
	validateConnectionPool(r, path+".connectionPool", policy.GetConnectionPool())
	validateOutlierDetection(r, path+".outlierDetection", policy.GetOutlierDetection())
}

func validateLoadBalancer(r *Report, path string, settings *networking.LoadBalancerSettings) {
	hash := settings.GetConsistentHash()
	if name := hash.GetHttpHeaderName(); name != "" {
		validateHeaderName(r, path+".consistentHash.httpHeaderName", name)
	}
	validateRange(r, path+".consistentHash.ringHash.minimumRingSize", hash.GetRingHash().GetMinimumRingSize(), ir.MaxRingSize)
	validateRange(r, path+".consistentHash.minimumRingSize", hash.GetMinimumRingSize(), ir.MaxRingSize) //nolint:staticcheck // Older rules have it.
	if size := hash.GetMaglev().GetTableSize(); size > maxMaglevTableSize || size > 0 && !new(big.Int).SetUint64(size).ProbablyPrime(0) {
		r.Refuse(path+".consistentHash.maglev.tableSize", "expected a prime up to %d, found %d", maxMaglevTableSize, size)
	}
	utilization := settings.GetBackendUtilization()
	validateDuration(r, path+".backendUtilization.weightStabilizationPeriod", utilization.GetWeightStabilizationPeriod(), 0)
	validateDuration(r, path+".backendUtilization.weightExpirationPeriod", utilization.GetWeightExpirationPeriod(), 0)
	validateDuration(r, path+".backendUtilization.weightUpdatePeriod", utilization.GetWeightUpdatePeriod(), 0)
	validateDuration(r, path+".warmupDurationSecs", settings.GetWarmupDurationSecs(), 0)
	validateDuration(r, path+".warmup.duration", settings.GetWarmup().GetDuration(), 0)
	validateRange(r, path+".warmup.minimumPercent", settings.GetWarmup().GetMinimumPercent().GetValue(), 100)
}

func validateConnectionPool(r *Report, path string, pool *networking.ConnectionPoolSettings) {
	tcp, http := pool.GetTcp(), pool.GetHttp()
	validateRange(r, path+".tcp.maxConnections", tcp.GetMaxConnections(), math.MaxInt32)
	validateDuration(r, path+".tcp.connectTimeout", tcp.GetConnectTimeout(), time.Millisecond)
	validateDuration(r, path+".tcp.maxConnectionDuration", tcp.GetMaxConnectionDuration(), time.Millisecond)
	r.BeyondIstio(func() { validateDuration(r, path+".tcp.idleTimeout", tcp.GetIdleTimeout(), 0) })
	validateDuration(r, path+".tcp.tcpKeepalive.time", tcp.GetTcpKeepalive().GetTime(), 0)
	validateDuration(r, path+".tcp.tcpKeepalive.interval", tcp.GetTcpKeepalive().GetInterval(), 0)
	validateRange(r, path+".http.http1MaxPendingRequests", http.GetHttp1MaxPendingRequests(), math.MaxInt32)
	validateRange(r, path+".http.http2MaxRequests", http.GetHttp2MaxRequests(), math.MaxInt32)
	validateRange(r, path+".http.maxRequestsPerConnection", http.GetMaxRequestsPerConnection(), math.MaxInt32)
	validateRange(r, path+".http.maxRetries", http.GetMaxRetries(), math.MaxInt32)
	validateRange(r, path+".http.maxConcurrentStreams", http.GetMaxConcurrentStreams(), math.MaxInt32)
	validateDuration(r, path+".http.idleTimeout", http.GetIdleTimeout(), 0)
	validateDuration(r, path+".http.http2KeepAlive.interval", http.GetHttp2KeepAlive().GetInterval(), time.Millisecond)
	validateDuration(r, path+".http.http2KeepAlive.timeout", http.GetHttp2KeepAlive().GetTimeout(), time.Millisecond)
}

func validateOutlierDetection(r *Report, path string, outlier *networking.OutlierDetection) {
	validateDuration(r, path+".interval", outlier.GetInterval(), time.Millisecond)
	validateDuration(r, path+".baseEjectionTime", outlier.GetBaseEjectionTime(), time.Millisecond)
	validateRange(r, path+".maxEjectionPercent", outlier.GetMaxEjectionPercent(), 100)
	validateRange(r, path+".minHealthPercent", outlier.GetMinHealthPercent(), 100)
	r.BeyondIstio(func() {
		validateRange(r, path+".failurePercentageThreshold", outlier.GetFailurePercentageThreshold().GetValue(), 100)
	})
}

func validateLocalitySetting(r *Report, path string, setting *networking.LocalityLoadBalancerSetting) {
	if len(setting.GetDistribute()) > 0 && len(setting.GetFailover()) > 0 {
		r.Refuse(path+".distribute", "it cannot be set together with failover")
	} else if len(setting.GetDistribute()) > 0 && len(setting.GetFailoverPriority()) > 0 {
		r.Warn(path+".failoverPriority", "distribute is set too", ignored)
	}
	for i, distribute := range setting.GetDistribute() {
		path := model.ItemPath(path+".distribute", i)
		validateLocalityPattern(r, path+".from", distribute.GetFrom())
		var total uint64
		for _, to := range slices.Sorted(maps.Keys(distribute.GetTo())) {
			validateLocalityPattern(r, model.ChildPath(path+".to", to), to)
			total += uint64(distribute.GetTo()[to])
		}
		if total != 100 {
			r.Refuse(path+".to", "the percentages add up to %d, not 100", total)
		}
	}
	for i, failover := range setting.GetFailover() {
		path, from, to := model.ItemPath(path+".failover", i), failover.GetFrom(), failover.GetTo()
		const cause = "from and to must be two different regions, without zones or wildcards"
		if from == to || strings.ContainsAny(from+to, "/*") {
			r.Refuse(path, cause)
		} else if from == "" || to == "" {
			r.CannotServe(path, cause)
		}
	}
	for i, label := range setting.GetFailoverPriority() {
		if key, value, _ := strings.Cut(label, "="); !labelKey.MatchString(key) || !labelValue.MatchString(value) {
			r.CannotServe(model.ItemPath(path+".failoverPriority", i), "expected a label as KEY or KEY=VALUE, found %.60q", label)
		}
	}
}

func validateLocalityPattern(r *Report, path, pattern string) {
	parts := strings.Split(pattern, "/")
	if len(parts) > 3 || slices.ContainsFunc(parts, func(part string) bool { return part == "" || part != "*" && strings.Contains(part, "*") }) {
		r.CannotServe(path, `expected a locality such as "region/zone/*", found %.60q`, pattern)
	}
}

func validateRange[N int32 | uint32 | uint64 | float64](r *Report, path string, value, highest N) {
	if inRange := value >= 0 && value <= highest; !inRange { // NaN is in no range.
		r.Refuse(path, "expected a number from 0 to %v, found %v", highest, value)
	}
}

// validateDuration accepts a duration that is unset.
func validateDuration(r *Report, path string, duration *durationpb.Duration, shortest time.Duration) {
	if duration != nil && duration.AsDuration() < shortest {
		r.Refuse(path, "expected at least %s, found %s", shortest, duration.AsDuration())
	}
}

func validateClientTLS(r *Report, path string, tls *networking.ClientTLSSettings) {
	if sni := tls.GetSni(); len(sni) > maxNameLength || strings.ContainsFunc(sni, func(c rune) bool { return c <= ' ' }) {
		r.CannotServe(path+".sni", "%.80q is not a server name", sni)
	}
	if i := slices.Index(tls.GetSubjectAltNames(), ""); i >= 0 {
		r.CannotServe(model.ItemPath(path+".subjectAltNames", i), "the name is empty")
	}
	if tls.GetMode() == networking.ClientTLSSettings_DISABLE && proto.Size(tls) > 0 {
		r.Warn(path+".mode", "it is missing or DISABLE", "calls are in plaintext, whatever the other fields say")
	}
}
