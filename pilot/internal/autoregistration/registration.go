package autoregistration

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	maxMessageBytes = 1024
	// maxStreamsInNamespace bounds the entries that one credential can have a replica write.
	maxStreamsInNamespace = 5000
)

// VM is a workload that asks to be registered. A credential backs its namespace and service account.
type VM struct {
	model.Workload
	Group, Namespace string
	IP               netip.Addr
	// ReportsHealth keeps traffic from it until it says that it is healthy.
	ReportsHealth bool
}

// Registration is one stream's. The controller's mutex guards health and onProbe.
type Registration struct {
	VM
	controller *Controller
	key        kubeclient.Key
	connected  time.Time
	// health is zero until the VM has reported on this stream.
	health  condition
	onProbe func([]byte)
}

// ErrNotListed means that a retry may succeed.
var ErrNotListed = errors.New("the WorkloadGroups and WorkloadEntries are not listed yet")

// Register keeps a VM's entry until the registration is closed.
func (c *Controller) Register(vm VM) (*Registration, error) {
	r := &Registration{VM: vm, controller: c, key: kubeclient.Key{Namespace: vm.Namespace, Name: entryName(vm)}, connected: time.Now()}
	if !model.Dialable(vm.IP) || vm.IP.Zone() != "" {
		return nil, errors.New("to register, a VM must give the address at which clients reach it")
	}
	if len(validation.IsDNS1123Subdomain(r.key.Name)) > 0 {
		return nil, fmt.Errorf("the group, address and network give the WorkloadEntry the name %q, which Kubernetes does not allow", r.key.Name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streamsIn[vm.Namespace] >= maxStreamsInNamespace {
		return nil, fmt.Errorf("a replica registers at most %d VMs of a namespace", maxStreamsInNamespace)
	}
	g, err := c.admit(r)
	if err == nil && c.entries[r.key] == nil { // A VM that is in service stays so when its group gains a label.
		err = g.lacking(vm)
	}
	if err != nil {
		return nil, fmt.Errorf("WorkloadGroup %s/%.253s: %w", vm.Namespace, vm.Group, err)
	}
	c.streams[r.key] = append(c.streams[r.key], r)
	c.streamsIn[vm.Namespace]++
	c.queue.Add(r.key)
	return r, nil
}

// admit returns the group, if the VM may have its entry. It needs the mutex.
func (c *Controller) admit(r *Registration) (*group, error) {
	g, stored := c.groups[r.groupKey()], c.entries[r.key]
	switch {
	case c.groups == nil || c.entries == nil:
		return nil, ErrNotListed
	case g == nil:
		return nil, errors.New("there is no such group")
	case stored != nil && stored.Annotations[groupAnnotation] != r.Group:
		return nil, fmt.Errorf("the WorkloadEntry %s is not this group's", r.key.Name)
	}
	return g, g.checkAccount(r.VM)
}

func (r *Registration) groupKey() kubeclient.Key {
	return kubeclient.Key{Namespace: r.Namespace, Name: r.Group}
}

// ReportHealth takes the VM's verdict on itself.
func (r *Registration) ReportHealth(healthy bool, message string) {
	now := time.Now().UTC().Format(time.RFC3339)
	health := condition{
		Type: healthCondition, Status: "False", LastProbeTime: now, LastTransitionTime: now,
		Message: strings.ToValidUTF8(strings.Clone(message[:min(len(message), maxMessageBytes)]), ""),
	}
	if healthy {
		health.Status = "True"
	}
	r.controller.mu.Lock()
	defer r.controller.mu.Unlock()
	r.health = health
	r.controller.queue.Add(r.key)
}

// FollowProbe calls deliver with the group's encoded probe, now and when that changes. deliver must not block.
func (r *Registration) FollowProbe(deliver func(probe []byte)) {
	r.controller.mu.Lock()
	defer r.controller.mu.Unlock()
	r.onProbe = deliver
	r.sendProbe()
}

// sendProbe needs the mutex.
func (r *Registration) sendProbe() {
	if g := r.controller.groups[r.groupKey()]; g != nil && r.onProbe != nil {
		probe, _ := proto.Marshal(g.Spec.GetProbe()) // It was decoded from JSON, so its texts are valid.
		r.onProbe(probe)
	}
}

// Close has the entry deleted, unless the VM reconnects in time to any replica.
func (r *Registration) Close() {
	c := r.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams[r.key] = slices.DeleteFunc(c.streams[r.key], func(other *Registration) bool { return other == r }); len(c.streams[r.key]) == 0 {
		delete(c.streams, r.key)
		c.departures[r.key] = departure{time.Now(), r.health}
	}
	if c.streamsIn[r.Namespace]--; c.streamsIn[r.Namespace] == 0 {
		delete(c.streamsIn, r.Namespace)
	}
	c.queue.Add(r.key)
}
