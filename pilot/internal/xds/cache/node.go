package cache

import (
	"cmp"
	"net/netip"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// clientOf reads what a node says of itself. Istio's id and metadata are understood, and none of it is required.
func clientOf(node *corev3.Node, localCluster string) model.Proxy {
	metadata := node.GetMetadata().GetFields()
	pod, namespace := parseNodeID(node.GetId())
	labels := map[string]string{}
	for _, key := range []string{"STATIC_LABELS", "LABELS"} {
		for name, value := range metadata[key].GetStructValue().GetFields() {
			labels[name] = value.GetStringValue()
		}
	}
	enabled := func(key string) bool { return metadata[key].GetBoolValue() || metadata[key].GetStringValue() == "true" }
	disabled := func(key string) bool { return metadata[key] != nil && !enabled(key) }
	locality, java := node.GetLocality(), strings.HasPrefix(node.GetUserAgentName(), "gRPC Java")
	proxyless := metadata["GENERATOR"].GetStringValue() == "grpc" || strings.HasPrefix(strings.ToLower(node.GetUserAgentName()), "grpc")
	// Istio's other modes, TPROXY and NONE, need other listeners. Such an Envoy is told so when it asks for those.
	sidecar := !proxyless && strings.HasPrefix(node.GetId(), "sidecar~") && metadata["INTERCEPTION_MODE"].GetStringValue() == "REDIRECT"
	gateway := !proxyless && strings.HasPrefix(node.GetId(), "router~") && strings.Count(node.GetId(), "~") == 3
	var telemetry model.TelemetrySupport
	if sidecar || gateway {
		telemetry = telemetrySupportOf(node)
	}
	return model.Proxy{
		Proxyless:    proxyless,
		IsSidecar:    sidecar,
		OnDemand:     sidecar && enabled("ON_DEMAND"),
		IsGateway:    gateway,
		ScopedRoutes: gateway && enabled("SCOPED_ROUTES"),
		Telemetry:    telemetry,
		Cluster:      cmp.Or(metadata["CLUSTER_ID"].GetStringValue(), localCluster),
		Namespace:    cmp.Or(metadata["NAMESPACE"].GetStringValue(), namespace, "default"),
		Families:     model.FamiliesOf(AddressesOf(node)...),
		Java:         java,
		SendsSNI:     enabled("XDS_SNI") && !java, // Java drops a name with underscores.
		SDS:          enabled("XDS_SDS") || sidecar || gateway && !disabled("XDS_SDS"),
		SystemRoots:  enabled("XDS_SYSTEM_ROOT_CERTS"),
		MayLackRBAC:  strings.HasPrefix(node.GetUserAgentName(), "gRPC Node"),
		KeepsDeleted: proxyless && enabled("XDS_IGNORE_RESOURCE_DELETION"),
		Workload: model.Workload{
			Name:           cmp.Or(pod, metadata["NAME"].GetStringValue()),
			Labels:         model.NewLabels(labels),
			ServiceAccount: metadata["SERVICE_ACCOUNT"].GetStringValue(),
			Locality:       model.Locality{Region: locality.GetRegion(), Zone: locality.GetZone(), SubZone: locality.GetSubZone()},
			Network:        metadata["NETWORK"].GetStringValue(),
			Node:           metadata["NODE_NAME"].GetStringValue(),
		},
	}
}

// AddressesOf returns the addresses that a node claims. There is at least one, and one that cannot be read is the zero value.
func AddressesOf(node *corev3.Node) (ips []netip.Addr) {
	_, rest, _ := strings.Cut(node.GetId(), "~")
	inID, _, _ := strings.Cut(rest, "~")
	for text := range strings.SplitSeq(cmp.Or(node.GetMetadata().GetFields()["INSTANCE_IPS"].GetStringValue(), inID), ",") {
		ip, _ := netip.ParseAddr(strings.TrimSpace(text))
		ips = append(ips, ip.Unmap())
	}
	return ips
}

// parseNodeID reads Istio's "TYPE~IP~POD.NAMESPACE~DOMAIN". Any other id gives nothing.
func parseNodeID(id string) (pod, namespace string) {
	parts := strings.SplitN(id, "~", 5)
	if len(parts) != 4 {
		return "", ""
	}
	if strings.Contains(parts[2], ".") {
		key := model.ParsePodKey(parts[2])
		return key.Name, key.Namespace
	}
	if namespace, _, ok := strings.Cut(parts[3], ".svc."); ok {
		return parts[2], namespace
	}
	return parts[2], ""
}

// xdsClusterOf returns the cluster through which an Envoy without ADS reaches pilotd.
func xdsClusterOf(node *corev3.Node) string {
	return cmp.Or(node.GetMetadata().GetFields()["XDS_CLUSTER"].GetStringValue(), "xds-grpc")
}
