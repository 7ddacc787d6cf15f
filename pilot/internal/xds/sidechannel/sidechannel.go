// Package sidechannel serves what Istio's tools send over ADS beside config: istioctl's questions, and a VM's registration and health.
package sidechannel

import (
	"context"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/pilotd/pilotd/pilot/internal/autoregistration"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// Channels holds what they need.
type Channels struct {
	XDS                      *ads.Server
	Replica, SystemNamespace string
	// VMs is nil unless they may register.
	VMs      *autoregistration.Controller
	Findings *model.Findings
}

// Attach is for ads.Server.
func (c *Channels) Attach(ctx context.Context, node *corev3.Node, stream *ads.Stream) (ads.Attachment, error) {
	switch metadata := node.GetMetadata().GetFields(); {
	case metadata["GENERATOR"].GetStringValue() == "event":
		return &istioctl{Channels: c, stream: stream, refusal: c.mayInspect(ctx)}, nil
	case metadata[autoregistration.GroupKey].GetStringValue() != "":
		return c.attachVM(node, stream)
	default:
		return nil, nil
	}
}
