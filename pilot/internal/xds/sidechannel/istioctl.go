package sidechannel

import (
	"context"
	"encoding/json"
	"net"
	"strings"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	csdsv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/version"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/cache"
)

const debugPrefix, syncType = "istio.io/debug", "istio.io/debug/syncz"

// istioctl answers `istioctl proxy-status`.
type istioctl struct {
	*Channels
	stream  *ads.Stream
	refusal error
	// answered tells the question from the ACK. The nonce does not, since istioctl makes one up for its question too.
	answered bool
}

// mayInspect admits those who may read the debug pages.
func (c *Channels) mayInspect(ctx context.Context) error {
	caller, authenticated := authn.CallerOf(ctx)
	if from, known := peer.FromContext(ctx); known && !authenticated {
		if tcp, isTCP := from.Addr.(*net.TCPAddr); isTCP && tcp.IP.IsLoopback() {
			return nil
		}
	}
	if caller.Namespace != c.SystemNamespace {
		return status.Errorf(codes.PermissionDenied, "the proxies' status is served only to service accounts of namespace %s, and in plaintext to localhost", c.SystemNamespace)
	}
	return nil
}

func (i *istioctl) Request(typeURL string, _ *statuspb.Status) (known bool, err error) {
	switch {
	case !strings.HasPrefix(typeURL, debugPrefix):
		return false, nil
	case i.refusal != nil || i.answered:
		return true, i.refusal
	case typeURL != syncType:
		return true, status.Error(codes.Unimplemented, "pilotd answers only istioctl proxy-status without a pod; see pilotd explain and /debug/config_dump")
	}
	response, err := i.syncStatus()
	if i.answered = true; err == nil {
		i.stream.SendAside(response)
	}
	return true, err
}

func (*istioctl) Close() {}

// controlPlane has the field names that istioctl reads.
type controlPlane struct {
	Component, ID string
	Info          struct {
		Version string `json:"version"`
	}
}

func (c *Channels) syncStatus() (*discoveryv3.DiscoveryResponse, error) {
	self := controlPlane{Component: "pilotd", ID: c.Replica}
	self.Info.Version = version.Tag()
	identifier, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	response := &discoveryv3.DiscoveryResponse{TypeUrl: syncType, VersionInfo: "1", Nonce: "1", ControlPlane: &corev3.ControlPlane{Identifier: string(identifier)}}
	for _, stream := range c.XDS.Status() {
		if len(stream.Types) == 0 { // It is an istioctl, or only registers a VM.
			continue
		}
		packed, err := anypb.New(clientConfig(stream))
		if err != nil {
			return nil, err
		}
		response.Resources = append(response.Resources, packed)
	}
	return response, nil
}

func clientConfig(stream ads.StreamStatus) *csdsv3.ClientConfig {
	client, _ := cache.ClientOf(stream.Session)
	id := stream.NodeID
	if client.Name != "" {
		id = client.Name + "." + client.Namespace
	}
	// istioctl prints these as they come.
	text := func(value string) *structpb.Value { return structpb.NewStringValue(report.Printable(value)) }
	config := &csdsv3.ClientConfig{Node: &corev3.Node{
		Id: report.Printable(id), Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{"CLUSTER_ID": text(client.Cluster), "NAMESPACE": text(client.Namespace)}},
	}}
	for typ := range xds.NumTypes {
		watch, watched := stream.Types[typ.String()]
		entry := &csdsv3.ClientConfig_GenericXdsConfig{TypeUrl: typ.URL(), ConfigStatus: csdsv3.ConfigStatus_SYNCED}
		switch rejection := stream.Rejections[typ.String()]; {
		case !watched:
			continue
		case rejection != "":
			entry.ConfigStatus, entry.ErrorState = csdsv3.ConfigStatus_ERROR, &adminv3.UpdateFailureState{Details: rejection}
		case watch.Responses == 0:
			entry.ConfigStatus = csdsv3.ConfigStatus_NOT_SENT
		case !watch.UnansweredSince.IsZero():
			entry.ConfigStatus = csdsv3.ConfigStatus_STALE
		}
		config.GenericXdsConfigs = append(config.GenericXdsConfigs, entry)
	}
	return config
}
