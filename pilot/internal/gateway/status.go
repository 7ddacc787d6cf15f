package gateway

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// The CRDs' limits.
const maxParents, maxAncestors = 32, 16

// withStatus returns a copy of an object with the status that it should have, or nil if it has that. The mutex must be held.
func (c *Controller) withStatus(u *unit) metav1.Object {
	if u.object.Ref.File != "" || u.overwritten || c.waiting[u] {
		return nil
	}
	stored := u.object.Resource()
	object, generation := stored, stored.GetGeneration()
	if !u.object.IsPacked() {
		object = stored.(runtime.Object).DeepCopyObject().(metav1.Object)
	}
	if spec, _, status := gatewayapi.RouteParts(object); status != nil {
		before := status.DeepCopy().Parents
		status.Parents = mergeEntries(status.Parents, u.route.Parents(spec), generation, maxParents)
		if len(before)+len(status.Parents) == 0 || reflect.DeepEqual(before, status.Parents) {
			return nil
		}
		return object
	}
	switch object := object.(type) {
	case *v1.GatewayClass:
		if object.Spec.ControllerName == gatewayapi.ControllerName {
			setConditions(&object.Status.Conditions, []metav1.Condition{gatewayapi.ClassAcceptance(object)}, generation)
			object.Status.SupportedFeatures = gatewayapi.SupportedFeatures()
		}
	case *v1.Gateway:
		if u.gateway != nil && !u.gateway.unsettled {
			c.setGatewayStatus(object, u.gateway.Status)
		}
	case *v1.ListenerSet:
		if gateway, ours := c.sets[u.id]; ours && !c.waiting[gateway] {
			c.setListenerSetStatus(object, gateway.gateway.Sets[u.id])
		}
	case *v1.BackendTLSPolicy:
		c.setAncestors(object, cmp.Or(u.policy, &gatewayapi.PolicyOutcome{}))
	}
	if equality.Semantic.DeepEqual(object, stored) {
		return nil
	}
	return object
}

// ownWarnings are the types of condition that pilotd sets only while they hold.
var ownWarnings = []string{string(v1.RouteConditionPartiallyInvalid), string(v1.GatewayConditionInsecureFrontendValidationMode)}

// setConditions keeps those of other types, and the times of those whose status stays.
func setConditions(stored *[]metav1.Condition, wanted []metav1.Condition, generation int64) {
	for _, typ := range ownWarnings {
		if meta.FindStatusCondition(wanted, typ) == nil {
			meta.RemoveStatusCondition(stored, typ)
		}
	}
	for _, condition := range wanted {
		condition.ObservedGeneration = generation
		meta.SetStatusCondition(stored, condition)
	}
}

func (c *Controller) setGatewayStatus(gateway *v1.Gateway, wanted v1.GatewayStatus) {
	id, status := model.ObjectID{Kind: gatewayapi.GatewayKind, Namespace: gateway.Namespace, Name: gateway.Name}, &gateway.Status
	status.Addresses, status.AttachedListenerSets = wanted.Addresses, wanted.AttachedListenerSets
	setConditions(&status.Conditions, wanted.Conditions, gateway.Generation)
	status.Listeners = listenerStatuses(c, id, gateway.Generation, status.Listeners, wanted.Listeners)
}

func (c *Controller) setListenerSetStatus(set *v1.ListenerSet, wanted v1.ListenerSetStatus) {
	id := model.ObjectID{Kind: gatewayapi.ListenerSetKind, Namespace: set.Namespace, Name: set.Name}
	setConditions(&set.Status.Conditions, wanted.Conditions, set.Generation)
	set.Status.Listeners = listenerStatuses(c, id, set.Generation, set.Status.Listeners, wanted.Listeners)
}

func listenerStatuses[S v1.ListenerStatus | v1.ListenerEntryStatus](c *Controller, owner model.ObjectID, generation int64, stored, wanted []S) (statuses []S) {
	for _, one := range wanted {
		status := v1.ListenerStatus(one)
		conditions := status.Conditions
		status.AttachedRoutes, status.Conditions = c.attached[gatewayapi.ServerName(owner, status.Name)], nil
		if i := slices.IndexFunc(stored, func(old S) bool { return v1.ListenerStatus(old).Name == status.Name }); i >= 0 {
			status.Conditions = v1.ListenerStatus(stored[i]).Conditions
		}
		setConditions(&status.Conditions, conditions, generation)
		statuses = append(statuses, S(status))
	}
	return statuses
}

// mergeEntries leaves every entry in its place, so that two controllers never undo each other's order.
func mergeEntries(stored, wanted []v1.RouteParentStatus, generation int64, most int) []v1.RouteParentStatus {
	isFor := func(entry v1.RouteParentStatus) func(v1.RouteParentStatus) bool {
		return func(other v1.RouteParentStatus) bool {
			return other.ControllerName == entry.ControllerName && reflect.DeepEqual(other.ParentRef, entry.ParentRef)
		}
	}
	entries := slices.DeleteFunc(append([]v1.RouteParentStatus{}, stored...), func(entry v1.RouteParentStatus) bool {
		return entry.ControllerName == gatewayapi.ControllerName && !slices.ContainsFunc(wanted, isFor(entry))
	})
	for _, entry := range wanted {
		i := slices.IndexFunc(entries, isFor(entry))
		if i < 0 && len(entries) < most {
			i, entries = len(entries), append(entries, v1.RouteParentStatus{ParentRef: entry.ParentRef, ControllerName: entry.ControllerName})
		}
		if i >= 0 {
			setConditions(&entries[i].Conditions, entry.Conditions, generation)
		}
	}
	return entries
}

// setAncestors names each Gateway that routes to one of the policy's targets.
func (c *Controller) setAncestors(policy *v1.BackendTLSPolicy, outcome *gatewayapi.PolicyOutcome) {
	var stored, wanted []v1.RouteParentStatus
	for _, entry := range policy.Status.Ancestors {
		stored = append(stored, v1.RouteParentStatus{ParentRef: entry.AncestorRef, ControllerName: entry.ControllerName, Conditions: entry.Conditions})
	}
	byGateway := map[model.ObjectID][]metav1.Condition{}
	for _, host := range slices.Sorted(maps.Keys(outcome.Conditions)) {
		for gateway := range c.gatewaysTo(host) {
			if conditions := outcome.Conditions[host]; byGateway[gateway] == nil || conditions[0].Status == metav1.ConditionFalse {
				byGateway[gateway] = conditions
			}
		}
	}
	byName := func(a, b model.ObjectID) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	for _, gateway := range slices.SortedFunc(maps.Keys(byGateway), byName) {
		ref := v1.ParentReference{Group: new(v1.Group(v1.GroupName)), Kind: new(v1.Kind("Gateway")), Namespace: new(v1.Namespace(gateway.Namespace)), Name: v1.ObjectName(gateway.Name)}
		wanted = append(wanted, v1.RouteParentStatus{ParentRef: ref, ControllerName: gatewayapi.ControllerName, Conditions: byGateway[gateway]})
	}
	policy.Status.Ancestors = []v1.PolicyAncestorStatus{}
	for _, entry := range mergeEntries(stored, wanted, policy.Generation, maxAncestors) {
		policy.Status.Ancestors = append(policy.Status.Ancestors, v1.PolicyAncestorStatus{AncestorRef: entry.ParentRef, ControllerName: entry.ControllerName, Conditions: entry.Conditions})
	}
}

// gatewaysTo returns those that some route leads to a host. It goes through the routes only the first time.
func (c *Controller) gatewaysTo(host string) map[model.ObjectID]int32 {
	if counts := c.routed[host]; counts != nil {
		return counts
	}
	counts := map[model.ObjectID]int32{}
	for u := range c.readersOf(hostID(host)) {
		if slices.Contains(u.route.Backends, host) {
			countGateways(counts, u, 1)
		}
	}
	if len(counts) > 0 {
		c.routed[host] = counts
	}
	return counts
}

func countGateways(counts map[model.ObjectID]int32, route *unit, by int32) {
	for gateway := range route.route.Gateways.All() {
		if counts[gateway] += by; counts[gateway] == 0 {
			delete(counts, gateway)
		}
	}
}
