package endpoints

import (
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/wire"
)

// The transports of the endpoints that a sidecar calls with mutual TLS. They differ in the protocols that it offers.
const (
	ToSidecar   = "istio"
	ToProxyless = "grpc"
)

const transportKey = "tlsMode"

// TransportOf takes a workload that is called with mutual TLS.
func TransportOf(workload *model.Workload) string {
	if workload.Dataplane == model.Proxyless {
		return ToProxyless
	}
	return ToSidecar
}

// TransportMatch is met by the endpoints that have a transport.
func TransportMatch(transport string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{transportKey: structpb.NewStringValue(transport)}}
}

// writeTransport writes an endpoint's metadata, in which Envoy looks for a TransportMatch.
func writeTransport(w *wire.Writer, transport string) {
	const metadataFilters, structFields, entryKey, entryValue, stringValue = 1, 1, 1, 2, 3
	w.Message(metadataFilters, func() {
		w.Text(entryKey, "envoy.transport_socket_match")
		w.Message(entryValue, func() {
			w.Message(structFields, func() {
				w.Text(entryKey, transportKey)
				w.Message(entryValue, func() { w.Text(stringValue, transport) })
			})
		})
	})
}
