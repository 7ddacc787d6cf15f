package etcd

import (
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// linger is how long a port stays defined, with no endpoints, after its last key
// goes. Without it a lone instance's restart would delete the listener, which
// fails even the calls that ask to wait for a backend.
const linger = 30 * time.Second

// service is what the keys say of one service.
type service struct {
	// records holds the keys that have an endpoint.
	records map[entry]record
	// ports holds when each port is to be forgotten, or zero while it is in use.
	ports map[uint16]time.Time
}

// catalog turns keys into shards. It is not safe for concurrent use.
type catalog struct {
	options  Options
	sources  []source
	services map[model.ServiceKey]*service
	// dirty services have changed since they were published; lingering ones have an unused port.
	dirty, lingering map[model.ServiceKey]bool
	// published is false until the first update, which is the complete one.
	published bool
	// revision is one at which etcd held the records.
	revision int64
	faults   *faults
	leases   *leases
	// graces holds when each endpoint that etcd has lost is to go.
	graces        map[entry]time.Time
	gracesChecked time.Time
}

func newCatalog(options Options, sources []source) *catalog {
	c := &catalog{
		options: options, sources: sources, services: map[model.ServiceKey]*service{},
		dirty: map[model.ServiceKey]bool{}, lingering: map[model.ServiceKey]bool{},
		faults: newFaults(options.Findings), leases: newLeases(), graces: map[entry]time.Time{},
	}
	for _, s := range sources {
		if s.fixed != (target{}) {
			c.touch(s.fixed.service)
		}
	}
	return c
}

// touch returns a service that is about to change.
func (c *catalog) touch(key model.ServiceKey) *service {
	if c.services[key] == nil {
		c.services[key] = &service{records: map[entry]record{}, ports: map[uint16]time.Time{}}
	}
	c.dirty[key] = true
	return c.services[key]
}

// replace makes a listing the only keys, but for those that get a grace.
func (c *catalog) replace(listing map[entry]record, missing fate, now time.Time) {
	for _, s := range c.services {
		for e, r := range s.records {
			if _, listed := listing[e]; !listed && !c.spare(e, r, missing, now) {
				c.remove(e)
			}
		}
	}
	c.faults.keepOnly(listing)
	for e, r := range listing {
		c.put(e, r)
	}
}

func (c *catalog) put(e entry, r record) {
	c.faults.set(e, r.findings)
	delete(c.graces, e)
	to, _, err := e.source.parseKey(e.key, c.options.Domain)
	if err != nil {
		return
	}
	var old record
	if s := c.services[to.service]; s != nil {
		old = s.records[e]
	}
	if r.endpoint != nil {
		c.touch(to.service).records[e] = r
		c.leases.count(r.lease, 1)
	} else if old.endpoint != nil {
		delete(c.touch(to.service).records, e)
	}
	c.leases.count(old.lease, -1)
}

func (c *catalog) remove(e entry) { c.put(e, record{}) }

// publish sends the shards of the services that have changed.
func (c *catalog) publish(now time.Time) {
	c.faults.publish(now)
	if c.published && len(c.dirty) == 0 {
		return
	}
	shards := make(map[model.ServiceKey]*model.Shard, len(c.dirty))
	for key := range c.dirty {
		shards[key] = c.build(key, now)
		if shards[key] == nil {
			delete(c.services, key)
		}
	}
	clear(c.dirty)
	c.options.Shards.UpdateShards(model.ShardUpdate{Key: ShardKey(c.options.Cluster), Shards: shards, Complete: !c.published})
	c.published = true
}

// expire ends the graces that are over, and marks the services with a port that has lingered long enough.
func (c *catalog) expire(now time.Time) {
	c.endGraces(now)
	for key := range c.lingering {
		for _, until := range c.services[key].ports {
			if !until.IsZero() && !now.Before(until) {
				c.dirty[key] = true
			}
		}
	}
}

// build brings a service's ports up to date and returns its shard, or nil if it has no port left.
func (c *catalog) build(key model.ServiceKey, now time.Time) *model.Shard {
	s := c.services[key]
	endpoints := make([]model.Endpoint, 0, len(s.records))
	for _, r := range s.records {
		endpoints = append(endpoints, *r.endpoint)
	}
	model.SortEndpoints(endpoints)

	ports := map[uint16]time.Time{}
	for _, endpoint := range endpoints {
		ports[endpoint.ServicePort] = time.Time{}
	}
	for _, source := range c.sources {
		if source.fixed.service == key {
			ports[source.fixed.port] = time.Time{}
		}
	}
	delete(c.lingering, key)
	for number, until := range s.ports {
		if until.IsZero() {
			until = now.Add(linger)
		}
		if _, used := ports[number]; !used && now.Before(until) {
			ports[number], c.lingering[key] = until, true
		}
	}
	s.ports = ports
	if len(ports) == 0 {
		return nil
	}

	definition := &model.Service{ServiceKey: key, Origin: model.ObjectRef{Kind: "Registration", Namespace: key.Namespace, Name: key.Host}}
	for _, number := range slices.Sorted(maps.Keys(ports)) {
		// A name could match a Kubernetes port of another number.
		definition.Ports = append(definition.Ports, model.Port{Number: number, Protocol: "GRPC"})
	}
	return &model.Shard{Service: definition, Endpoints: endpoints}
}
