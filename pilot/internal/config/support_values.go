package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// clientRingCap is the size to which gRPC cuts a ring, unless the application raises it.
const clientRingCap = 4096

// ForMesh reports whether a gateways field includes the mesh's own clients.
func ForMesh(gateways []string) bool { return len(gateways) == 0 || slices.Contains(gateways, "mesh") }

// HiddenHeader reports whether gRPC keeps a header from routing.
func HiddenHeader(name string) bool {
	return strings.HasPrefix(name, ":") || strings.HasSuffix(strings.ToLower(name), "-bin")
}

// values warns of what depends on a field's value. It reports whether the message concerns gRPC clients at all.
func (w *supportWalk) values(path string, message proto.Message) bool {
	switch m := message.(type) {
	case *networking.VirtualService:
		return w.gateways(path, m.GetGateways(), "the rule is ignored")
	case *networking.HTTPMatchRequest:
		if !w.gateways(path, m.GetGateways(), "the match is ignored") {
			return false
		}
		w.envoyMatch(path, m)
	case *networking.HTTPRoute:
		w.envoyAction(path, m)
	case *networking.HTTPRetry:
		w.retries(path, m)
	case *networking.HTTPFaultInjection_Delay:
		if m.GetFixedDelay() != nil && m.GetPercentage() == nil && m.GetPercent() == 0 { //nolint:staticcheck // Older rules have it.
			w.warn(path+".percentage", "it is missing", "no call is delayed")
		}
	case *networking.HTTPFaultInjection_Abort:
		if m.GetHttp2Error() == "" && m.GetPercentage() == nil {
			w.warn(path+".percentage", "it is missing", "no call is aborted")
		}
	case *networking.DestinationRule:
		w.portsWithoutTLS(path+".trafficPolicy", m.GetTrafficPolicy(), nil)
		for i, subset := range m.GetSubsets() {
			w.portsWithoutTLS(model.ItemPath(path+".subsets", i)+".trafficPolicy", subset.GetTrafficPolicy(), m.GetTrafficPolicy().GetTls())
		}
	case *networking.TrafficPolicy:
		w.repeatedPorts(path, m)
	case *networking.LoadBalancerSettings:
		if simple := m.GetSimple(); simple == networking.LoadBalancerSettings_RANDOM {
			w.warn(path+".simple", "gRPC has no RANDOM", roundRobin)
		} else if simple == networking.LoadBalancerSettings_PASSTHROUGH {
			w.warn(path+".simple", "PASSTHROUGH needs a proxy that intercepts traffic", "clients use round robin over the service's endpoints")
		}
	case *networking.LoadBalancerSettings_ConsistentHashLB:
		w.hash(path, m)
	case *networking.ZoneAwareLoadBalancerSetting:
		if m.GetEnabled() == nil || m.GetEnabled().GetValue() {
			w.warn(path, "gRPC cannot spill calls over by the zones' capacity", "calls stay in the nearest zone for as long as it has an endpoint")
		}
	case *networking.OutlierDetection:
		w.outlier(path, m)
	case *meshv1.MeshConfig:
		if proxy := m.GetDefaultConfig(); proxy != nil && !proto.Equal(proxy, &meshv1.ProxyConfig{DiscoveryAddress: proxy.GetDiscoveryAddress()}) {
			w.warn("defaultConfig", "it configures sidecars", "all but discoveryAddress is ignored")
		}
	}
	return true
}

func (w *supportWalk) gateways(path string, gateways []string, effect string) bool {
	if !ForMesh(gateways) {
		w.warn(path+".gateways", `"mesh" is not listed, and pilotd does not drive gateways`, effect)
	}
	return ForMesh(gateways)
}

func (w *supportWalk) retries(path string, retries *networking.HTTPRetry) {
	switch attempts := retries.GetAttempts(); {
	case attempts == 0:
		if proto.Size(retries) > 0 {
			w.warn(path+".attempts", "it is missing or 0", "no call is retried, whatever the other fields say")
		}
		return
	case attempts > MaxRetries:
		w.warn(path+".attempts", fmt.Sprintf("gRPC retries at most %d times", MaxRetries), fmt.Sprintf("for gRPC clients, %d is used in place of %d", MaxRetries, attempts))
	}
	conditions, unsupported := RetryConditions(retries.GetRetryOn())
	effect := "gRPC clients' calls are retried on " + strings.ReplaceAll(conditions, ",", ", ")
	if conditions == "" {
		effect = "no call is retried by gRPC clients"
	}
	var mapped []string
	for condition := range strings.SplitSeq(strings.ToLower(retries.GetRetryOn()), ",") {
		condition = strings.TrimSpace(condition)
		if codes := retryCodes[condition]; len(codes) > 0 && codes[0] != condition {
			mapped = append(mapped, condition)
		}
	}
	if len(unsupported) > 0 {
		w.warn(path+".retryOn", fmt.Sprintf("gRPC cannot retry on %.120q", strings.Join(unsupported, ",")), effect)
	} else if conditions == "" {
		w.warn(path+".retryOn", "it names no status", effect)
	}
	if len(mapped) > 0 {
		w.warn(path+".retryOn", fmt.Sprintf("gRPC retries by its own statuses, so %.120q is mapped to them", strings.Join(mapped, ",")), effect)
	}
}

func (w *supportWalk) repeatedPorts(path string, policy *networking.TrafficPolicy) {
	seen := map[uint32]bool{}
	for i, forPort := range policy.GetPortLevelSettings() {
		number := forPort.GetPort().GetNumber()
		if seen[number] {
			w.warn(model.ItemPath(path+".portLevelSettings", i), fmt.Sprintf("an earlier item is for port %d too", number), "this one is ignored")
		}
		seen[number] = true
	}
}

func (w *supportWalk) portsWithoutTLS(path string, policy *networking.TrafficPolicy, inherited *networking.ClientTLSSettings) {
	for i, forPort := range policy.GetPortLevelSettings() {
		if forPort.GetTls() == nil && cmp.Or(policy.GetTls(), inherited).GetMode() != networking.ClientTLSSettings_DISABLE {
			w.warn(model.ItemPath(path+".portLevelSettings", i)+".tls", "it is missing, and a port's settings do not inherit the rule's",
				"calls to this port are in plaintext, unless its servers are STRICT")
		}
	}
}

func (w *supportWalk) hash(path string, hash *networking.LoadBalancerSettings_ConsistentHashLB) {
	switch header := hash.GetHttpHeaderName(); {
	case hash.GetUseSourceIp():
		w.warn(path+".useSourceIp", "gRPC hashes the channel, not the address", "in gRPC clients each channel keeps to one endpoint, and a new channel may get another")
	case HiddenHeader(header):
		w.warn(path+".httpHeaderName", "gRPC does not hash pseudo-headers or binary headers", "gRPC clients spread calls at random")
	case hash.GetHttpCookie() != nil || hash.GetHttpQueryParameterName() != "":
		return
	case header == "":
		w.warn(path, "it names nothing to hash", roundRobin)
		return
	}
	if hash.GetMaglev() != nil {
		w.warn(path+".maglev", "gRPC has no Maglev", "gRPC clients use a ring hash on the same key")
	}
	field, size := ".ringHash.minimumRingSize", hash.GetRingHash().GetMinimumRingSize()
	if size == 0 {
		field, size = ".minimumRingSize", hash.GetMinimumRingSize() //nolint:staticcheck // Older rules have it.
	}
	if size > clientRingCap {
		w.warn(path+field, fmt.Sprintf("gRPC caps a ring at %d entries", clientRingCap), "gRPC clients use that size, unless they raise their own cap")
	}
}

func (w *supportWalk) outlier(path string, outlier *networking.OutlierDetection) {
	serverErrors := outlier.GetConsecutive_5XxErrors()
	if serverErrors == nil || serverErrors.GetValue() > 0 || outlier.GetConsecutiveGatewayErrors().GetValue() > 0 ||
		outlier.GetConsecutiveLocalOriginFailures().GetValue() > 0 || outlier.GetConsecutiveErrors() > 0 { //nolint:staticcheck // Older rules have it.
		w.warn(path, "gRPC does not count consecutive errors", "a gRPC client ejects an endpoint that had that many calls in one interval, "+
			"if the share that failed is above failurePercentageThreshold (85% by default)")
	}
}
