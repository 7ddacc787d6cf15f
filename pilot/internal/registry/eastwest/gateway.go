// Package eastwest picks the east-west gateways out of every cluster's shards, and resolves their names.
package eastwest

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Options says where the results go. All fields are required.
type Options struct {
	// Shards gets every update, unchanged.
	Shards model.ShardSink
	// SetGateways gets all gateways, and must have put them in force when it returns.
	SetGateways func([]model.NetworkGateway)
	Findings    *model.Findings
}

// Registry is a model.ShardSink that stands before another.
type Registry struct {
	options Options
	ctx     context.Context
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// refresh and retry are the pauses after a lookup that worked and one that failed.
	refresh, retry time.Duration

	// publishing keeps publications in order, and guards published. It is taken before mu.
	publishing sync.Mutex
	published  map[model.NetworkGateway]bool

	mu       sync.Mutex
	services map[serviceID]*model.Service
	names    map[string]*name
}

type serviceID struct {
	source model.ShardKey
	model.ServiceKey
}

// New returns a registry that keeps names resolved until ctx ends.
func New(ctx context.Context, options Options) *Registry {
	return &Registry{
		options: options, ctx: ctx, lookup: net.DefaultResolver.LookupNetIP, refresh: 30 * time.Second, retry: 5 * time.Second,
		services: map[serviceID]*model.Service{}, names: map[string]*name{},
	}
}

// UpdateShards implements model.ShardSink. Gateways come before the endpoints of
// their update and go after them, or else those would pass for direct in between.
func (r *Registry) UpdateShards(update model.ShardUpdate) {
	r.around(update, func() { r.options.Shards.UpdateShards(update) })
}

// Declare takes the gateways of the mesh's settings. It calls assign, which moves workloads to their networks, at the same point.
// A gateway that is a Service has no address here, which keeps its network from passing for direct while that Service is missing.
func (r *Registry) Declare(networks model.Networks, assign func()) {
	update := model.ShardUpdate{Shards: map[model.ServiceKey]*model.Shard{}, Complete: true}
	for _, network := range networks {
		for i, gateway := range network.Gateways {
			role := model.GatewayRole{Network: network.Name}
			if gateway.Address != "" {
				role.Port, role.Hosts = gateway.Port, model.ListOf(gateway.Address)
			}
			key := model.ServiceKey{Namespace: network.Name, Host: strconv.Itoa(i)}
			update.Shards[key] = &model.Shard{Service: &model.Service{Gateway: role, Origin: model.ObjectRef{Kind: "MeshNetworks", Name: network.Name}}}
		}
	}
	r.around(update, assign)
}

func (r *Registry) around(update model.ShardUpdate, passOn func()) {
	changed, gone := r.note(update)
	if changed {
		// A first listing is served whole. Later, endpoints do not wait for DNS.
		for _, tried := range r.followNames() {
			if update.Complete {
				<-tried
			}
		}
		r.publish()
	}
	passOn()
	if len(gone) == 0 {
		return
	}
	r.mu.Lock()
	for _, id := range gone {
		delete(r.services, id)
	}
	r.mu.Unlock()
	r.followNames()
	r.publish()
}

// note takes in an update's new and changed gateways, and returns those that it removes.
func (r *Registry) note(update model.ShardUpdate) (changed bool, gone []serviceID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, shard := range update.Shards {
		if id := (serviceID{update.Key, key}); isGateway(shard) && !r.services[id].Equal(shard.Service) {
			r.services[id], changed = shard.Service, true
		}
	}
	for id := range r.services {
		if shard, listed := update.Shards[id.ServiceKey]; id.source == update.Key && (listed || update.Complete) && !isGateway(shard) {
			gone = append(gone, id)
		}
	}
	return changed, gone
}

func isGateway(shard *model.Shard) bool {
	return shard != nil && shard.Service != nil && shard.Service.Gateway.Network != ""
}

func (r *Registry) publish() {
	r.publishing.Lock()
	defer r.publishing.Unlock()
	gateways, findings := r.current()
	r.options.Findings.Set("gateways", findings...)
	if !maps.Equal(gateways, r.published) {
		r.published = gateways
		r.options.SetGateways(slices.Collect(maps.Keys(gateways)))
	}
}

func (r *Registry) current() (gateways map[model.NetworkGateway]bool, findings []model.Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gateways = map[model.NetworkGateway]bool{}
	for id, service := range r.services {
		role := service.Gateway
		closed := fmt.Sprintf("clients cannot reach network %q through it", role.Network)
		warn := func(cause, effect string) {
			findings = append(findings, model.Finding{Severity: model.Warning, Object: service.Origin, Cause: cause, Effect: effect})
		}
		if role.Port != 0 && role.Hosts.Empty() {
			warn("the gateway has no load-balancer address and no externalIPs", closed)
		}
		var ips []netip.Addr
		for host := range role.Hosts.All() {
			found, failure := r.addressesOf(host)
			ips = append(ips, found...)
			if failure != "" && len(found) > 0 {
				warn(failure, "its last addresses stay in use")
			} else if failure != "" {
				warn(failure, closed)
			}
		}
		gateway := model.NetworkGateway{Network: role.Network, Cluster: id.source.Cluster}
		if len(ips) == 0 {
			gateways[gateway] = true
		}
		for _, ip := range ips {
			gateway.Address = netip.AddrPortFrom(ip.Unmap(), role.Port)
			gateways[gateway] = true
		}
	}
	return gateways, findings
}
