package sidecar

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// This file gives the format of each label of Istio's metrics. None holds text that a caller can choose.
// Outbound ones avoid CEL, which costs Envoy some kilobytes for each use in each listener.

const (
	unknownLabel = "unknown"
	// destinationMetadata is the key under which a cluster describes its service.
	destinationMetadata = "pilotd"
)

// describeDestination lets a cluster without a service, such as PassthroughCluster, stand for itself.
func describeDestination(metadata *corev3.Metadata, cluster string, service model.ServiceKey) {
	host := service.Host
	if host == "" && !strings.Contains(cluster, "|") {
		host = cluster
	}
	name := host
	if resolve.NamespaceOf(host) != "" {
		name, _, _ = strings.Cut(host, ".")
	}
	if metadata.FilterMetadata == nil {
		metadata.FilterMetadata = map[string]*structpb.Struct{}
	}
	text := func(value string) *structpb.Value { return structpb.NewStringValue(cmp.Or(value, unknownLabel)) }
	metadata.FilterMetadata[destinationMetadata] = &structpb.Struct{
		Fields: map[string]*structpb.Value{"host": text(host), "name": text(name), "namespace": text(service.Namespace)},
	}
}

// workloadLabels holds the formats that describe one end of a call.
type workloadLabels struct {
	name, namespace, service, revision, cluster, principal string
}

func (w workloadLabels) as(end string) []ir.NameValue {
	label := func(suffix, format string) ir.NameValue {
		return ir.NameValue{Name: end + "_" + suffix, Value: cmp.Or(format, unknownLabel)}
	}
	return []ir.NameValue{
		label("workload", w.name), label("workload_namespace", w.namespace), label("principal", w.principal), label("cluster", w.cluster),
		label("app", w.service), label("version", w.revision), label("canonical_service", w.service), label("canonical_revision", w.revision),
	}
}

// ownLabels are the same formats for every workload, so that all can share their listeners.
func (o observer) ownLabels() workloadLabels {
	if o.support.NamedInEnvironment {
		return workloadLabels{
			name: "%ENVIRONMENT(ISTIO_META_WORKLOAD_NAME)%", namespace: "%ENVIRONMENT(POD_NAMESPACE)%", cluster: "%ENVIRONMENT(ISTIO_META_CLUSTER_ID)%",
			service: "%ENVIRONMENT(CANONICAL_SERVICE)%", revision: "%ENVIRONMENT(CANONICAL_REVISION)%",
		}
	}
	node := func(key string) string { return orUnknown("CEL", "xds.node.metadata."+key) }
	return workloadLabels{
		name: node("WORKLOAD_NAME"), namespace: node("NAMESPACE"), cluster: node("CLUSTER_ID"),
		service: node("LABELS['service.istio.io/canonical-name']"), revision: node("LABELS['service.istio.io/canonical-revision']"),
	}
}

func (o observer) labels() []ir.NameValue {
	service := func(key string) string {
		if o.tcp { // Only a request can be without a cluster.
			return "%CLUSTER_METADATA(" + destinationMetadata + ":" + key + ")%"
		}
		return orUnknown("CLUSTER_METADATA", destinationMetadata+":"+key)
	}
	reporter, security := "source", unknownLabel
	source, destination := o.ownLabels(), workloadLabels{namespace: service("namespace"), principal: orUnknown("UPSTREAM_PEER_URI_SAN", "")}
	source.principal = orUnknown("UPSTREAM_LOCAL_URI_SAN", "")
	if o.inbound {
		reporter, security = "destination", "%CEL(connection.mtls?'mutual_tls':'none')%"
		source, destination = workloadLabels{
			namespace: orUnknown("CEL", `re.extract(connection.uri_san_peer_certificate,'^spiffe://[^/]+/ns/([^/]+)/',r'\1')`),
			principal: orUnknown("DOWNSTREAM_PEER_URI_SAN", ""),
		}, o.ownLabels()
		destination.principal = orUnknown("DOWNSTREAM_LOCAL_URI_SAN", "")
	}
	labels := append(append(source.as("source"), destination.as("destination")...), []ir.NameValue{
		{Name: "reporter", Value: reporter}, {Name: "connection_security_policy", Value: security}, {Name: "response_flags", Value: "%RESPONSE_FLAGS%"},
		{Name: "destination_service", Value: service("host")}, {Name: "destination_service_name", Value: service("name")},
		{Name: "destination_service_namespace", Value: service("namespace")},
	}...)
	if o.tcp {
		return append(labels, ir.NameValue{Name: "request_protocol", Value: "tcp"})
	}
	return append(labels, []ir.NameValue{
		{Name: "request_protocol", Value: "%CEL('content-type' in request.headers&&request.headers['content-type'].startsWith('application/grpc')?'grpc':'http')%"},
		{Name: "response_code", Value: "%RESPONSE_CODE%"}, {Name: "grpc_response_status", Value: "%GRPC_STATUS_NUMBER%"},
	}...)
}

// orUnknown is an operator with a default. COALESCE takes no plain text, but the format of a time may be just that.
func orUnknown(command, argument string) string {
	operator := strconv.Quote(command)
	if argument != "" {
		operator = fmt.Sprintf(`{"command":%q,"param":%q}`, command, argument)
	}
	return `%COALESCE({"operators":[` + operator + `,{"command":"START_TIME","param":"` + unknownLabel + `"}]})%`
}
