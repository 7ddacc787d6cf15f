package autoregistration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// These are Istio's.
const (
	groupAnnotation       = "istio.io/autoRegistrationGroup"
	ownerAnnotation       = "istio.io/workloadController"
	connectedAnnotation   = "istio.io/connectedAt"
	healthCheckAnnotation = "proxy.istio.io/health-checks-enabled"
	healthCondition       = "Healthy"
	apiGroup, apiVersion  = "networking.istio.io", "v1beta1"
)

type group struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              *networking.WorkloadGroup `json:"spec"`
}

// lacking returns the group's labels that a VM does not give as its own.
// Policies select a VM's proxy by those, so an entry with more would get traffic that its policies do not cover.
func (g *group) lacking(vm VM) error {
	all := map[string]string{}
	maps.Copy(all, g.Spec.GetTemplate().GetLabels())
	maps.Copy(all, g.Spec.GetMetadata().GetLabels())
	var missing []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if _, has := vm.Labels.Lookup(key); !has {
			missing = append(missing, key+"="+all[key])
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("a VM lacks labels of the group, so policies would pass it over; give its agent --labels %s", strings.Join(missing, ","))
	}
	return nil
}

func (g *group) checkAccount(vm VM) error {
	if account := cmp.Or(g.Spec.GetTemplate().GetServiceAccount(), "default"); account != vm.ServiceAccount {
		return fmt.Errorf("the group is for the service account %s, and not %s", account, vm.ServiceAccount)
	}
	return nil
}

type entry struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              *networking.WorkloadEntry `json:"spec"`
	Status            entryStatus               `json:"status,omitzero"`
}

type entryStatus struct {
	Conditions []condition `json:"conditions,omitempty"`
}

type condition struct {
	Type               string          `json:"type"`
	Status             string          `json:"status"`
	Reason             string          `json:"reason,omitempty"`
	Message            string          `json:"message,omitempty"`
	ObservedGeneration json.RawMessage `json:"observedGeneration,omitempty"`
	LastProbeTime      string          `json:"lastProbeTime,omitempty"`
	LastTransitionTime string          `json:"lastTransitionTime,omitempty"`
}

func (e *entry) owner() string { return e.Annotations[ownerAnnotation] }

func (e *entry) connectedAt() time.Time {
	at, _ := time.Parse(time.RFC3339Nano, e.Annotations[connectedAnnotation]) // Without one, any stream is newer.
	return at
}

// withHealth returns nil if the entry says so already.
func (e *entry) withHealth(health condition) *entry {
	isHealth := func(c condition) bool { return c.Type == healthCondition }
	if i := slices.IndexFunc(e.Status.Conditions, isHealth); i >= 0 && e.Status.Conditions[i].Status == health.Status {
		return nil
	}
	next := *e
	next.Status.Conditions = append(slices.DeleteFunc(slices.Clone(e.Status.Conditions), isHealth), health)
	return &next
}

// entryName is the one that istiod gives, so that a VM keeps its entry when it moves between the two.
func entryName(vm VM) string {
	name := vm.Group + "-" + strings.ReplaceAll(vm.IP.String(), ":", "-")
	if vm.Network != "" {
		name += "-" + vm.Network
	}
	return name[max(len(name)-253, 0):]
}

// entryFor returns the entry that a registration calls for. It keeps what others have added to a stored one, which may be nil.
func (g *group) entryFor(r *Registration, owner string, stored *entry) *entry {
	e := &entry{ObjectMeta: metav1.ObjectMeta{Name: r.key.Name, Namespace: r.key.Namespace}}
	if stored != nil {
		e.ObjectMeta, e.Status = *stored.DeepCopy(), stored.Status
	}
	e.TypeMeta = metav1.TypeMeta{APIVersion: apiGroup + "/" + apiVersion, Kind: "WorkloadEntry"}
	e.OwnerReferences = []metav1.OwnerReference{{APIVersion: e.APIVersion, Kind: "WorkloadGroup", Name: g.Name, UID: g.UID, Controller: new(true)}}
	e.Labels = maps.Collect(r.Labels.All())
	delete(e.Labels, "istio-locality") // It may hold slashes.

	annotations := map[string]string{}
	maps.Copy(annotations, e.Annotations)
	maps.Copy(annotations, g.Spec.GetMetadata().GetAnnotations())
	delete(annotations, "istio.io/disconnectedAt")
	annotations[groupAnnotation], annotations[ownerAnnotation], annotations[connectedAnnotation] = g.Name, owner, r.connected.UTC().Format(time.RFC3339Nano)
	if annotations[healthCheckAnnotation] = "true"; !r.ReportsHealth {
		delete(annotations, healthCheckAnnotation)
	}
	e.Annotations = annotations

	template := g.Spec.GetTemplate()
	e.Spec = &networking.WorkloadEntry{
		Address: r.IP.String(), Ports: template.GetPorts(), Labels: e.Labels, Weight: template.GetWeight(), ServiceAccount: r.ServiceAccount,
		Network: cmp.Or(r.Network, template.GetNetwork()), Locality: template.GetLocality(),
	}
	if r.Locality != (model.Locality{}) {
		e.Spec.Locality = r.Locality.String()
	}
	return e
}
