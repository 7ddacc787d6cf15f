package server

import (
	"context"

	"github.com/pilotd/pilotd/pilot/internal/autoregistration"
	"github.com/pilotd/pilotd/pilot/internal/xds/sidechannel"
)

// startSideChannels serves istioctl and the registration of VMs. The contexts are as for startIdentity.
func (s *server) startSideChannels(ctx, running context.Context) {
	o := s.options
	channels := &sidechannel.Channels{XDS: s.xds, Replica: s.replicas.Name, SystemNamespace: o.Namespace, Findings: s.findings}
	if o.AutoRegister {
		channels.VMs = autoregistration.New(autoregistration.Options{
			Client: s.local, Cluster: o.ClusterID, Namespace: o.Namespace, Stopping: running.Done(), Findings: s.findings, Log: s.log, Metrics: s.metrics,
			Serving: func() bool { return s.ready(running) == nil && s.certificates.Check(ctx) == nil },
		})
		s.background.Go(func() { channels.VMs.Run(ctx) })
	}
	s.xds.Attach = channels.Attach
}
