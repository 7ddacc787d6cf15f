package sidechannel

import (
	"errors"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/autoregistration"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/cache"
)

const registrationOff = "a VM names a WorkloadGroup, and pilotd runs without --autoRegister"

// vm keeps a workload registered for as long as its stream lasts.
type vm struct {
	*autoregistration.Registration
	stream *ads.Stream
}

func (c *Channels) attachVM(node *corev3.Node, stream *ads.Stream) (ads.Attachment, error) {
	client, authenticated := cache.ClientOf(stream.Session())
	metadata := node.GetMetadata().GetFields()
	ownAgent := metadata[autoregistration.ReportsHealthKey].GetStringValue() == "true"
	switch {
	case c.VMs == nil && ownAgent:
		return nil, status.Error(codes.FailedPrecondition, registrationOff)
	case c.VMs == nil: // Istio's agent gets its config on this stream, so that goes on.
		if authenticated {
			c.Findings.Set("autoregistration/off", model.Finding{
				Severity: model.Warning, Object: model.ObjectRef{Kind: "WorkloadGroup"}, Cause: registrationOff, Effect: "it gets config, and no WorkloadEntry",
			})
		}
		return nil, nil
	case !authenticated:
		return nil, status.Error(codes.PermissionDenied, "a VM registers only on the secure port")
	}
	registration, err := c.VMs.Register(autoregistration.VM{
		Group: metadata[autoregistration.GroupKey].GetStringValue(), Namespace: client.Namespace, IP: cache.AddressesOf(node)[0], Workload: client.Workload,
		ReportsHealth: ownAgent || metadata["PROXY_CONFIG"].GetStructValue().GetFields()["readinessProbe"].GetStructValue() != nil,
	})
	if errors.Is(err, autoregistration.ErrNotListed) {
		return nil, status.Error(codes.Unavailable, err.Error())
	} else if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return vm{registration, stream}, nil
}

func (v vm) Request(typeURL string, detail *statuspb.Status) (known bool, err error) {
	switch typeURL {
	case autoregistration.HealthType:
		v.ReportHealth(detail == nil, detail.GetMessage())
	case autoregistration.ProbeType:
		v.FollowProbe(func(probe []byte) {
			v.stream.SendAside(&discoveryv3.DiscoveryResponse{TypeUrl: typeURL, Resources: []*anypb.Any{{TypeUrl: typeURL, Value: probe}}})
		})
	default:
		return false, nil
	}
	return true, nil
}
