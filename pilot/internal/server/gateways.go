package server

import (
	"context"

	"github.com/pilotd/pilotd/pilot/internal/gateway"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/referent"
	"github.com/pilotd/pilotd/pilot/internal/security/credentials"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// startGateways comes before any source delivers, and after the local cluster is connected.
func (s *server) startGateways(ctx context.Context) {
	o := s.options
	referents := referent.NewStore(ctx, s.local)
	s.secrets = credentials.NewStore(ctx, credentials.Options{Cluster: o.ClusterID, Referents: referents, MayRead: credentials.ReviewsOf(s.local), Findings: s.findings})
	options := gateway.Options{
		Settings: gatewayapi.Settings{Domain: o.Domain, TakenClass: o.TakeGatewayClass}, Referents: referents,
		ServicesOf: s.engine.ServicesOf, Apply: s.engine.ApplyConfig, Grant: s.secrets.Grant, Findings: s.findings, Log: s.log,
	}
	if s.managesGateways() {
		options.MakePod = s.meshWithoutCA().MakeGateway
	}
	s.gateways = gateway.New(options)
	s.config.Observe(referents.ApplyConfig)
	s.config.Observe(s.gateways.ApplyConfig)
	s.background.Go(func() { s.gateways.Run(ctx) })
}

// managesGateways is false without the secure port, where pilotd only reads.
func (s *server) managesGateways() bool {
	return s.options.ManageGateways && s.local != nil && s.options.SecureGRPCAddr != ""
}

// Follow implements model.SecretSource, for an engine that is made before the store.
func (s *server) Follow(reader model.Account, name string, deliver func(*model.Secret)) (stop func()) {
	return s.secrets.Follow(reader, name, deliver)
}
