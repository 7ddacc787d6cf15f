package etcd

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// linger is how long a port stays defined, with no endpoints, after its last key
// goes. Without it a lone instance's restart would delete the listener, which
// fails even the calls that ask to wait for a backend.
const linger = 30 * time.Second

// entry is a key as one source reads it.
type entry struct {
	source source
	key    string
}

// service is what the keys say of one service.
type service struct {
	endpoints map[entry]model.Endpoint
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
	// faulty entries have findings.
	faulty map[entry]bool
}

func newCatalog(options Options, sources []source) *catalog {
	c := &catalog{
		options: options, sources: sources, services: map[model.ServiceKey]*service{},
		dirty: map[model.ServiceKey]bool{}, lingering: map[model.ServiceKey]bool{}, faulty: map[entry]bool{},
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
		c.services[key] = &service{endpoints: map[entry]model.Endpoint{}, ports: map[uint16]time.Time{}}
	}
	c.dirty[key] = true
	return c.services[key]
}

// replace makes a listing the only keys.
func (c *catalog) replace(listing map[entry][]byte) {
	for key := range c.services {
		clear(c.touch(key).endpoints)
	}
	for e := range c.faulty {
		if _, listed := listing[e]; !listed {
			c.report(e)
		}
	}
	for e, value := range listing {
		c.put(e, value)
	}
}

func (c *catalog) put(e entry, value []byte) {
	const skipped = "the key is skipped"
	to, id, err := e.source.parseKey(e.key, c.options.Domain)
	if err != nil {
		c.report(e, model.Finding{Severity: model.Error, Field: "key", Cause: err.Error(), Effect: skipped})
		return
	}
	endpoint, ignored, err := parseValue(value)
	if err != nil {
		delete(c.touch(to.service).endpoints, e)
		c.report(e, model.Finding{Severity: model.Error, Field: "value", Cause: err.Error(), Effect: skipped})
		return
	}
	endpoint.ServicePort, endpoint.Workload.Name = to.port, printable(id)
	c.touch(to.service).endpoints[e] = endpoint
	var findings []model.Finding
	for _, f := range ignored {
		findings = append(findings, model.Finding{
			Severity: model.Warning, Field: "Metadata." + f.name, Cause: "it is not " + f.want, Effect: "the endpoint is served without it",
		})
	}
	c.report(e, findings...)
}

func (c *catalog) remove(e entry) {
	if to, _, err := e.source.parseKey(e.key, c.options.Domain); err == nil {
		delete(c.touch(to.service).endpoints, e)
	}
	c.report(e)
}

// report replaces an entry's findings.
func (c *catalog) report(e entry, findings ...model.Finding) {
	if len(findings) == 0 && !c.faulty[e] {
		return
	}
	for i := range findings {
		findings[i].Object = model.ObjectRef{Kind: "EtcdKey", Name: printable(e.key)}
	}
	c.options.Findings.Set(fmt.Sprintf("etcd/%v/%s", e.source, e.key), findings...)
	if c.faulty[e] = true; len(findings) == 0 {
		delete(c.faulty, e)
	}
}

// printable quotes a key unless it is plain text: etcd allows any bytes.
func printable(key string) string {
	if quoted := strconv.Quote(key); len(quoted) != len(key)+2 {
		return quoted
	}
	return key
}

// publish sends the shards of the services that have changed.
func (c *catalog) publish(now time.Time) {
	if len(c.dirty) == 0 {
		return
	}
	shards := make(map[model.ServiceKey]*model.Shard, len(c.dirty))
	for key := range c.dirty {
		if shards[key] = c.build(key, now); shards[key] == nil {
			delete(c.services, key)
		}
	}
	clear(c.dirty)
	c.options.Shards.UpdateShards(model.ShardUpdate{Key: model.ShardKey{Provider: model.Etcd, Cluster: c.options.Cluster}, Shards: shards})
}

// expire marks the services with a port that has lingered long enough.
func (c *catalog) expire(now time.Time) {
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
	endpoints := slices.AppendSeq(make([]model.Endpoint, 0, len(s.endpoints)), maps.Values(s.endpoints))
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
	if s.ports = ports; len(ports) == 0 {
		return nil
	}

	definition := &model.Service{ServiceKey: key, Origin: model.ObjectRef{Kind: "Registration", Namespace: key.Namespace, Name: key.Host}}
	for _, number := range slices.Sorted(maps.Keys(ports)) {
		// A name could match a Kubernetes port of another number.
		definition.Ports = append(definition.Ports, model.Port{Number: number, Protocol: "GRPC"})
	}
	return &model.Shard{Service: definition, Endpoints: endpoints}
}
