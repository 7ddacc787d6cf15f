package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// deployedGateway is a Gateway's outcome, completed by what it runs on.
type deployedGateway struct {
	*gatewayapi.GatewayOutcome
	// workloads is in the order to write them. It is empty if pilotd keeps none, or must leave them as they are.
	workloads []workload
	// managed means that the objects which the Gateway owns are still wanted.
	managed bool
	// unsettled means that one of them has yet to be read, so that nothing can be written.
	unsettled bool
}

// podTemplate stands for all that Options.MakePod reads.
var podTemplate = model.ObjectID{Kind: "pod template"}

// workload is one of the objects that pilotd keeps for a Gateway.
type workload struct {
	id model.ObjectID
	// stored is nil if it does not exist.
	wanted, stored metav1.Object
}

// deploy reads a Gateway's Service and Deployment, for its addresses and the condition Programmed. One in a file has no status to write.
func (v *view) deploy(outcome *gatewayapi.GatewayOutcome) *deployedGateway {
	id, object, infrastructure := v.reader.id, forTranslation(v.reader.object), outcome.Infrastructure
	d := &deployedGateway{GatewayOutcome: outcome, managed: infrastructure.Service == ""}
	if v.MakePod == nil || object.Source.Ref.File != "" {
		return d
	}
	// Serving need not wait for these.
	defer func(pending bool) { d.unsettled, v.pending = v.pending, pending }(v.pending)
	var fault gatewayapi.Fault
	if outcome.Refusal != fault {
		fault = gatewayapi.FaultOf(v1.GatewayReasonInvalid, "%s", outcome.Refusal.Message)
	} else if d.managed {
		fault = d.plan(v, object.Resource.(*v1.Gateway), v.MakePod)
	}
	if fault == (gatewayapi.Fault{}) {
		fault = d.observe(v, id.Namespace)
	} else if outcome.Refusal == (gatewayapi.Fault{}) {
		d.observe(v, id.Namespace) // It keeps its addresses.
		d.Findings = append(d.Findings, object.Source.Finding(model.Error, "spec.infrastructure", fault.Message, "its Deployment and its Service stay as they are"))
	}
	d.Status.Conditions = append(d.Status.Conditions, fault.Condition(gatewayapi.Programmed))
	return d
}

func (d *deployedGateway) plan(view *view, gateway *v1.Gateway, makePod func(*corev1.Pod) error) gatewayapi.Fault {
	if fault := d.Infrastructure.ParametersFault; fault != (gatewayapi.Fault{}) {
		return fault
	}
	view.note(podTemplate, nil)
	workloads, err := render(gateway, d.Infrastructure, makePod)
	if err != nil {
		return gatewayapi.FaultOf(v1.GatewayReasonInvalid, "%s", err)
	}
	for i, w := range workloads {
		workloads[i].stored, err = view.Referent(w.id)
		if err != nil && !errors.Is(err, errMissing) {
			return gatewayapi.FaultOf(v1.GatewayReasonNoResources, "%s %s: %s", w.id.Kind, w.id.Name, err)
		}
		if err == nil && !isOwnedBy(workloads[i].stored, gateway.Name) {
			return gatewayapi.FaultOf(v1.GatewayReasonNoResources, "there is a %s %s already, which is not this Gateway's", w.id.Kind, w.id.Name)
		}
	}
	d.workloads = workloads
	return gatewayapi.Fault{}
}

// isOwnedBy goes by name, so that a Gateway which is made anew takes over what has not been collected yet.
func isOwnedBy(object metav1.Object, gateway string) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "Gateway" && owner.Name == gateway })
}

func (d *deployedGateway) observe(view *view, namespace string) gatewayapi.Fault {
	infrastructure := d.Infrastructure
	id := model.ObjectID{Kind: "Service", Namespace: namespace, Name: cmp.Or(infrastructure.Service, infrastructure.Name)}
	service, err := view.Referent(id)
	if err != nil {
		return gatewayapi.FaultOf(v1.GatewayReasonAddressNotAssigned, "Service %s: %s", id.Name, err)
	}
	d.Status.Addresses = addressesOf(service.(*corev1.Service))
	for _, ip := range infrastructure.IPs {
		if !slices.ContainsFunc(d.Status.Addresses, func(address v1.GatewayStatusAddress) bool { return address.Value == ip.String() }) {
			return gatewayapi.FaultOf(v1.GatewayReasonAddressNotUsable, "Service %s has not been given %s; it can ask for one address", id.Name, ip)
		}
	}
	if len(d.Status.Addresses) == 0 {
		return gatewayapi.FaultOf(v1.GatewayReasonAddressNotAssigned, "Service %s has no address yet", id.Name)
	}
	if !d.managed {
		return gatewayapi.Fault{}
	}
	id.Kind = "Deployment"
	if deployment, err := view.Referent(id); err != nil || deployment.(*appsv1.Deployment).Status.AvailableReplicas == 0 {
		return gatewayapi.Fault{Reason: string(v1.GatewayReasonPending), Message: fmt.Sprintf("Deployment %s has no ready pod", id.Name)}
	}
	return gatewayapi.Fault{}
}

func addressesOf(service *corev1.Service) (addresses []v1.GatewayStatusAddress) {
	const most = 16
	add := func(typ v1.AddressType, value string) {
		if value != "" && value != corev1.ClusterIPNone && len(addresses) < most {
			addresses = append(addresses, v1.GatewayStatusAddress{Type: &typ, Value: value})
		}
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		add(v1.IPAddressType, ingress.IP)
		add(v1.HostnameAddressType, ingress.Hostname)
	}
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		for _, ip := range service.Spec.ClusterIPs {
			add(v1.IPAddressType, ip)
		}
	}
	return addresses
}
