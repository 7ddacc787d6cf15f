// Package gateway is the Gateway API's controller. Every replica translates, and so serves. The one that
// holds the Lease also writes status, and keeps a Deployment and a Service for each Gateway.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/keyed"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/referent"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// Options configures a Controller.
type Options struct {
	gatewayapi.Settings
	Referents *referent.Store
	// ServicesOf returns a host's definitions. ServiceChanged must be called when they change.
	ServicesOf func(host string) []*model.DescribedService
	Apply      func(ir.Edits)
	// Grant says which secrets a Gateway's account may read. It is called before Apply.
	Grant func(gateway model.ObjectID, to model.Account, secrets []string)
	// MakePod turns a pod with no container into a gateway's. It is nil if pilotd provisions none.
	MakePod  func(*corev1.Pod) error
	Findings *model.Findings
	Log      *slog.Logger
}

// Controller translates only what a change concerns: each object is a unit, which is translated again when something that it read changes.
type Controller struct {
	Options
	inbox inbox

	mu       sync.Mutex
	units    keyed.Set[model.ObjectID, *unit]
	listings map[model.ObjectID]map[*unit]bool
	inputs   keyed.Set[model.ObjectID, *input]
	// waiting holds the units that wait for an object to be read.
	waiting map[*unit]bool
	// attached counts the routes of each listener.
	attached map[string]int32
	// routed counts the routes by which each Gateway leads to a host. It has only hosts whose policies have asked.
	routed map[string]map[model.ObjectID]int32
	// sets maps each ListenerSet to the Gateway whose outcome has its status.
	sets map[model.ObjectID]*unit
	// leader is nil unless this replica writes.
	leader *leader
}

// unit is one object, with its translation.
type unit struct {
	id model.ObjectID
	// object is nil once it is gone.
	object *config.Object
	read   []*input
	translation
	// overwritten means that this replica has written a later version of the object, which the watch has yet to bring.
	overwritten bool
}

func (u *unit) Key() model.ObjectID { return u.id }

// translation has at most one of a route, a policy and a gateway.
type translation struct {
	objects []ir.Object
	route   gatewayapi.RouteStanding
	policy  *gatewayapi.PolicyOutcome
	gateway *deployedGateway
}

// inbox takes changes from callers that hold locks of their own.
type inbox struct {
	mu      sync.Mutex
	objects map[model.ObjectID]*config.Object
	inputs  map[model.ObjectID]bool
	wake    chan struct{}
}

// New returns one that translates when it is Run, or asked to Settle.
func New(options Options) *Controller {
	return &Controller{
		Options:  options,
		inbox:    inbox{objects: map[model.ObjectID]*config.Object{}, inputs: map[model.ObjectID]bool{}, wake: make(chan struct{}, 1)},
		listings: map[model.ObjectID]map[*unit]bool{}, waiting: map[*unit]bool{}, attached: map[string]int32{}, sets: map[model.ObjectID]*unit{},
		routed: map[string]map[model.ObjectID]int32{},
	}
}

// post has edit report whether it changed anything.
func (i *inbox) post(edit func() bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if edit() && len(i.wake) == 0 {
		i.wake <- struct{}{}
	}
}

func (i *inbox) postChange(input model.ObjectID) {
	i.post(func() bool {
		i.inputs[input] = true
		return true
	})
}

// ApplyConfig takes the changes to all config, and does not wait.
func (c *Controller) ApplyConfig(changes []config.Change) {
	c.inbox.post(func() bool {
		for _, change := range changes {
			if object := cmp.Or(change.New, change.Old); object.IsResource() && !object.IsReferent() {
				c.inbox.objects[object.Ref.ID()] = change.New
			}
		}
		return len(c.inbox.objects) > 0
	})
}

// ServiceChanged does not wait.
func (c *Controller) ServiceChanged(host string) { c.inbox.postChange(hostID(host)) }

// PodsChanged has the Gateways' pods made again, after a change to what MakePod reads. It does not wait.
func (c *Controller) PodsChanged() { c.inbox.postChange(podTemplate) }

// Run translates changes until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.inbox.wake:
			c.catchUp()
		}
	}
}

// Settle returns once all that was applied so far is translated, with the objects that it refers to.
func (c *Controller) Settle(ctx context.Context) {
	for !c.catchUp() && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond) // A referent is pending for a few seconds at most.
	}
}

// catchUp reports whether no unit is left waiting.
func (c *Controller) catchUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inbox.mu.Lock()
	objects, changed := c.inbox.objects, c.inbox.inputs
	c.inbox.objects, c.inbox.inputs = map[model.ObjectID]*config.Object{}, map[model.ObjectID]bool{}
	c.inbox.mu.Unlock()

	outdated := map[*unit]bool{}
	for id, object := range objects {
		u := cmp.Or(c.units.Get(id), &unit{id: id})
		if c.replace(u, object, changed) {
			outdated[u] = true
		}
		c.mayNeedWriting(u)
	}
	for id := range changed {
		for reader := range c.readersOf(id) {
			outdated[reader] = true
		}
	}
	edits := ir.Edits{}
	for u := range outdated {
		c.translate(u, edits)
	}
	if len(edits) > 0 {
		c.Apply(edits)
	}
	return len(c.waiting) == 0
}

// replace reports whether more than the status has changed. Otherwise each status that is written would have a Gateway's routes translated again.
func (c *Controller) replace(u *unit, object *config.Object, changed map[model.ObjectID]bool) bool {
	old := u.object
	u.object, u.overwritten = object, false
	if object == nil {
		c.units.Delete(u.id)
	} else {
		c.units.Put(u)
	}
	if object.DiffersOnlyInStatus(old) {
		return false
	}
	changed[u.id] = true
	for _, listing := range listingsOf(old) {
		changed[listing] = true
		delete(c.listings[listing], u)
		if len(c.listings[listing]) == 0 {
			delete(c.listings, listing)
		}
	}
	for _, listing := range listingsOf(object) {
		changed[listing] = true
		if c.listings[listing] == nil {
			c.listings[listing] = map[*unit]bool{}
		}
		c.listings[listing][u] = true
	}
	return true
}

// listingsOf spares a route, which has none, its decoding.
func listingsOf(object *config.Object) []model.ObjectID {
	if object == nil || object.IsPacked() {
		return nil
	}
	return gatewayapi.Listings(forTranslation(object))
}

// translate leaves a unit as it was while something that it needs has yet to be read, since unknown is not missing.
func (c *Controller) translate(u *unit, edits ir.Edits) {
	view := &view{Controller: c, reader: u, read: map[*input]bool{}}
	next, findings := view.translate()
	for _, read := range u.read {
		if view.pending { // What stays in force still depends on it.
			view.read[read] = true
		} else if !view.read[read] {
			c.forgetReader(read, u)
		}
	}
	u.read = slices.AppendSeq(make([]*input, 0, len(view.read)), maps.Keys(view.read))
	delete(c.waiting, u)
	if view.pending {
		c.waiting[u] = true
		return
	}
	if u.gateway != nil || next.gateway != nil {
		c.grant(u.id, next.gateway)
	}
	editTo(edits, u.objects, next.objects)
	c.count(u, -1)
	u.translation = next
	c.count(u, 1)
	c.Findings.Set("gatewayapi/"+u.id.Kind+"/"+u.id.Namespace+"/"+u.id.Name, findings...)
	c.mayNeedWriting(u)
}

func (v *view) translate() (next translation, _ []model.Finding) {
	t, id, outcome := gatewayapi.Translator{Settings: v.Settings, View: v}, v.reader.id, gatewayapi.Outcome{}
	switch id.Kind {
	case gatewayapi.GatewayKind:
		if translated := t.Gateway(id); translated != nil {
			next.gateway = v.deploy(translated)
			outcome = next.gateway.Outcome
		}
	case gatewayapi.BackendTLSKind:
		next.policy = t.BackendTLS(id)
		outcome = ptr.Deref(next.policy, gatewayapi.PolicyOutcome{}).Outcome
	default:
		route := t.Route(id)
		next.route, outcome = route.RouteStanding, route.Outcome
	}
	next.objects = outcome.Objects
	return next, outcome.Findings
}

// editTo keeps the objects that are the same, so that nothing is resolved again for them.
func editTo(edits ir.Edits, old, next []ir.Object) {
	for _, object := range old {
		edits[object.Origin().Key()] = nil
	}
	for i, object := range next {
		edits[object.Origin().Key()] = object
		if same := slices.IndexFunc(old, func(before ir.Object) bool { return reflect.DeepEqual(before, object) }); same >= 0 {
			next[i] = old[same]
			delete(edits, object.Origin().Key())
		}
	}
}

func (c *Controller) grant(id model.ObjectID, gateway *deployedGateway) {
	account, secrets := model.Account{Namespace: id.Namespace}, []string(nil)
	if gateway != nil {
		account.Name, secrets = gateway.Infrastructure.Account, gateway.Secrets
	}
	c.Grant(id, account, secrets)
}

// count enters what a unit adds to the status of other objects, or with -1 takes it out.
func (c *Controller) count(u *unit, by int32) {
	if u.gateway != nil {
		for set := range u.gateway.Sets {
			if by > 0 {
				c.sets[set] = u
			} else if c.sets[set] == u {
				delete(c.sets, set)
			}
			c.mayNeedWriting(c.units.Get(set))
		}
	}
	for listener := range u.route.Listeners.All() {
		if c.attached[listener.Server] += by; c.attached[listener.Server] == 0 {
			delete(c.attached, listener.Server)
		}
		if owner := c.units.Get(listener.Owner); owner != nil && c.leader != nil {
			c.leader.recount(owner, c.attached[listener.Server])
		}
	}
	for _, host := range u.route.Backends {
		if counts := c.routed[host]; counts != nil {
			if countGateways(counts, u, by); len(counts) == 0 {
				delete(c.routed, host)
			}
		}
		for policy := range c.listings[gatewayapi.PoliciesOf(host, c.Domain)] {
			c.mayNeedWriting(policy)
		}
	}
}

// mayNeedWriting is for a unit's status or infrastructure. It takes nil for an object that does not exist.
func (c *Controller) mayNeedWriting(u *unit) {
	if c.leader != nil && u != nil {
		c.leader.queue.Add(u)
	}
}
