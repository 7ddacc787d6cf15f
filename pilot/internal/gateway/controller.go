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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/referent"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// Options configures a Controller.
type Options struct {
	gatewayapi.Settings
	Referents *referent.Store
	// ServicesOf returns a host's definitions. ServiceChanged must be called when they change.
	ServicesOf func(host string) []*model.Service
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
	objects  map[model.ObjectID]*config.Object
	listings map[model.ObjectID]map[model.ObjectID]bool
	units    map[model.ObjectID]*unit
	inputs   map[model.ObjectID]*input
	// waiting holds the units that wait for an object to be read.
	waiting map[model.ObjectID]bool
	// attached counts the routes of each listener, and routed those by which each Gateway leads to a host.
	attached map[string]int32
	routed   map[string][]routeCount
	// sets maps each ListenerSet to the Gateway whose outcome has its status.
	sets map[model.ObjectID]model.ObjectID
	// unwritten, unless nil, is told of each object whose status or infrastructure may need writing.
	unwritten func(model.ObjectID)
}

// unit is the translation of one object. At most one of its outcomes is set.
type unit struct {
	read    []*input
	objects []ir.Object
	route   *gatewayapi.RouteOutcome
	policy  *gatewayapi.PolicyOutcome
	gateway *deployedGateway
}

// inbox takes changes from callers that hold locks of their own.
type inbox struct {
	mu      sync.Mutex
	objects map[model.ObjectID]*config.Object
	inputs  map[model.ObjectID]bool
	// hosts holds those that some unit has read.
	hosts map[string]bool
	wake  chan struct{}
}

// New returns one that translates when it is Run, or asked to Settle.
func New(options Options) *Controller {
	return &Controller{
		Options: options,
		inbox:   inbox{objects: map[model.ObjectID]*config.Object{}, inputs: map[model.ObjectID]bool{}, hosts: map[string]bool{}, wake: make(chan struct{}, 1)},
		objects: map[model.ObjectID]*config.Object{}, listings: map[model.ObjectID]map[model.ObjectID]bool{}, units: map[model.ObjectID]*unit{},
		inputs: map[model.ObjectID]*input{}, waiting: map[model.ObjectID]bool{}, attached: map[string]int32{}, routed: map[string][]routeCount{},
		sets: map[model.ObjectID]model.ObjectID{},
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

// ApplyConfig takes the changes to all config, and does not wait.
func (c *Controller) ApplyConfig(changes []config.Change) {
	c.inbox.post(func() bool {
		for _, change := range changes {
			if object := cmp.Or(change.New, change.Old); object.Resource != nil && !object.IsReferent() {
				c.inbox.objects[object.Ref.ID()] = change.New
			}
		}
		return len(c.inbox.objects) > 0
	})
}

// ServiceChanged does not wait.
func (c *Controller) ServiceChanged(host string) {
	c.inbox.post(func() bool {
		if c.inbox.hosts[host] {
			c.inbox.inputs[hostID(host)] = true
		}
		return c.inbox.hosts[host]
	})
}

// PodsChanged has the Gateways' pods made again, after a change to what MakePod reads. It does not wait.
func (c *Controller) PodsChanged() {
	c.inbox.post(func() bool {
		c.inbox.inputs[podTemplate] = true
		return true
	})
}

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

	outdated := map[model.ObjectID]bool{}
	for id, object := range objects {
		if c.replace(id, object, changed) {
			outdated[id] = true
		}
		c.mayNeedWriting(id)
	}
	for id := range changed {
		if in := c.inputs[id]; in != nil {
			for reader := range in.readers.All() {
				outdated[reader] = true
			}
		}
	}
	edits := ir.Edits{}
	for id := range outdated {
		c.translate(id, edits)
	}
	if len(edits) > 0 {
		c.Apply(edits)
	}
	return len(c.waiting) == 0
}

// replace reports whether more than the status has changed. Otherwise each status that is written would have a Gateway's routes translated again.
func (c *Controller) replace(id model.ObjectID, object *config.Object, changed map[model.ObjectID]bool) bool {
	old := c.objects[id]
	c.objects[id] = object
	if object == nil {
		delete(c.objects, id)
	}
	if old != nil && object != nil && object.Ref.File == "" && sameSpec(old.Resource, object.Resource) && old.Ref == object.Ref {
		return false
	}
	changed[id] = true
	for _, listing := range gatewayapi.Listings(forTranslation(old)) {
		changed[listing] = true
		delete(c.listings[listing], id)
		if len(c.listings[listing]) == 0 {
			delete(c.listings, listing)
		}
	}
	for _, listing := range gatewayapi.Listings(forTranslation(object)) {
		changed[listing] = true
		if c.listings[listing] == nil {
			c.listings[listing] = map[model.ObjectID]bool{}
		}
		c.listings[listing][id] = true
	}
	return true
}

func sameSpec(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

// translate leaves a unit as it was while something that it needs has yet to be read, since unknown is not missing.
func (c *Controller) translate(id model.ObjectID, edits ir.Edits) {
	old, next := cmp.Or(c.units[id], &unit{}), &unit{}
	view := &view{Controller: c, reader: id, read: map[*input]bool{}}
	t, outcome := gatewayapi.Translator{Settings: c.Settings, View: view}, gatewayapi.Outcome{}
	switch id.Kind {
	case gatewayapi.GatewayKind:
		if translated := t.Gateway(id); translated != nil {
			next.gateway = c.deploy(view, id, translated)
			outcome = next.gateway.Outcome
		}
	case gatewayapi.BackendTLSKind:
		next.policy = t.BackendTLS(id)
		outcome = ptr.Deref(next.policy, gatewayapi.PolicyOutcome{}).Outcome
	default:
		next.route = t.Route(id)
		outcome = ptr.Deref(next.route, gatewayapi.RouteOutcome{}).Outcome
	}
	for _, read := range old.read {
		if !view.read[read] {
			c.forgetReader(read, id)
		}
	}
	next.read, next.objects = slices.AppendSeq(make([]*input, 0, len(view.read)), maps.Keys(view.read)), outcome.Objects
	delete(c.waiting, id)
	if view.pending {
		old.read, c.units[id], c.waiting[id] = next.read, old, true
		return
	}
	c.units[id] = next
	if c.objects[id] == nil {
		delete(c.units, id)
	}
	c.count(id, old, -1)
	c.count(id, next, 1)
	if old.gateway != nil || next.gateway != nil {
		c.grant(id, next.gateway)
	}
	editTo(edits, old.objects, next.objects)
	c.Findings.Set("gatewayapi/"+id.Kind+"/"+id.Namespace+"/"+id.Name, outcome.Findings...)
	c.mayNeedWriting(id)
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
func (c *Controller) count(id model.ObjectID, u *unit, by int) {
	if u.gateway != nil {
		for set := range u.gateway.Sets {
			if by > 0 {
				c.sets[set] = id
			} else if c.sets[set] == id {
				delete(c.sets, set)
			}
			c.mayNeedWriting(set)
		}
	}
	if u.route == nil {
		return
	}
	for _, listener := range u.route.Listeners {
		if c.attached[listener.Server] += int32(by); c.attached[listener.Server] == 0 {
			delete(c.attached, listener.Server)
		}
		c.mayNeedWriting(listener.Owner)
	}
	for _, backend := range u.route.Backends {
		c.countRoute(backend, by)
		for policy := range c.listings[gatewayapi.PoliciesOf(backend.Host, c.Domain)] {
			c.mayNeedWriting(policy)
		}
	}
}

type routeCount struct {
	gateway model.ObjectID
	routes  int
}

func (c *Controller) countRoute(backend gatewayapi.GatewayBackend, by int) {
	counts := c.routed[backend.Host]
	if i := slices.IndexFunc(counts, func(count routeCount) bool { return count.gateway == backend.Gateway }); i < 0 {
		counts = append(counts, routeCount{backend.Gateway, by})
	} else if counts[i].routes += by; counts[i].routes == 0 {
		counts = slices.Delete(counts, i, i+1)
	}
	if c.routed[backend.Host] = counts; len(counts) == 0 {
		delete(c.routed, backend.Host)
	}
}

func (c *Controller) mayNeedWriting(id model.ObjectID) {
	if c.unwritten != nil {
		c.unwritten(id)
	}
}
