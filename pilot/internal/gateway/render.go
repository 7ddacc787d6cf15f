package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/agent"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// serviceTypeAnnotation is Istio's.
const serviceTypeAnnotation = "networking.istio.io/service-type"

// render returns the objects that a Gateway runs on.
func render(gateway *v1.Gateway, infrastructure gatewayapi.Infrastructure, makePod func(*corev1.Pod) error) ([]workload, error) {
	for _, key := range slices.Sorted(maps.Keys(infrastructure.Patches)) {
		if key != "deployment" && key != "service" && key != "serviceAccount" {
			return nil, fmt.Errorf("the parameters have the key %.60q; want deployment, service or serviceAccount", key)
		}
	}
	meta, selector := metadataOf(gateway, infrastructure.Name), gatewayapi.PodSelector(gateway.Name)
	pod := &corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: corev1.PodSpec{ServiceAccountName: infrastructure.Account, AutomountServiceAccountToken: new(false)}}
	pod.Labels["sidecar.istio.io/inject"], pod.OwnerReferences = "false", nil
	if err := makePod(pod); err != nil {
		return nil, err
	}
	pod.Name, pod.Namespace = "", ""

	account, err := patched(&corev1.ServiceAccount{TypeMeta: typeOf("v1", "ServiceAccount"), ObjectMeta: meta}, infrastructure.Patches, "serviceAccount")
	if err != nil {
		return nil, err
	}
	service, err := patched(serviceOf(gateway, meta, infrastructure), infrastructure.Patches, "service")
	if err != nil {
		return nil, err
	}
	// It leaves replicas unset, for an autoscaler to own.
	deployment, err := patched(&appsv1.Deployment{TypeMeta: typeOf("apps/v1", "Deployment"), ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
	}}, infrastructure.Patches, "deployment")
	if err != nil {
		return nil, err
	}
	// No patch may make them other objects, or another's.
	service.Spec.Selector, deployment.Spec.Selector = selector, &metav1.LabelSelector{MatchLabels: selector}
	deployment.Spec.Template.Spec.ServiceAccountName = infrastructure.Account
	account.TypeMeta, service.TypeMeta, deployment.TypeMeta = typeOf("v1", "ServiceAccount"), typeOf("v1", "Service"), typeOf("apps/v1", "Deployment")
	var workloads []workload
	add := func(kind string, object metav1.Object) {
		object.SetName(meta.Name)
		object.SetNamespace(meta.Namespace)
		object.SetOwnerReferences(meta.OwnerReferences)
		workloads = append(workloads, workload{id: model.ObjectID{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}, wanted: object})
	}
	if infrastructure.Account == meta.Name {
		add("ServiceAccount", account)
	}
	add("Service", service)
	add("Deployment", deployment)
	return workloads, nil
}

func typeOf(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

func metadataOf(gateway *v1.Gateway, name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Name: name, Namespace: gateway.Namespace, Labels: map[string]string{}, Annotations: map[string]string{},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: gateway.APIVersion, Kind: "Gateway", Name: gateway.Name, UID: gateway.UID, Controller: new(true)}},
	}
	// With these, Istio's east-west Gateways say which network they lead to, and on which port.
	for _, key := range []string{model.NetworkLabel, "networking.istio.io/gatewayPort"} {
		if value, set := gateway.Labels[key]; set {
			meta.Labels[key] = value
		}
	}
	own := ptr.Deref(gateway.Spec.Infrastructure, v1.GatewayInfrastructure{})
	for key, value := range own.Labels {
		meta.Labels[string(key)] = string(value)
	}
	for key, value := range own.Annotations {
		meta.Annotations[string(key)] = string(value)
	}
	maps.Copy(meta.Labels, gatewayapi.PodSelector(gateway.Name))
	meta.Labels["app.kubernetes.io/managed-by"] = "pilotd"
	return meta
}

func serviceOf(gateway *v1.Gateway, meta metav1.ObjectMeta, infrastructure gatewayapi.Infrastructure) *corev1.Service {
	service := &corev1.Service{TypeMeta: typeOf("v1", "Service"), ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Type:           cmp.Or(corev1.ServiceType(gateway.Annotations[serviceTypeAnnotation]), corev1.ServiceTypeLoadBalancer),
		IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
	}}
	if len(infrastructure.IPs) > 0 {
		service.Spec.LoadBalancerIP = infrastructure.IPs[0].String()
	}
	add := func(name string, port int32) {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port)})
	}
	add("tcp-status", agent.ReadinessPort) // Some load balancers check the first port.
	for _, port := range infrastructure.Ports {
		add(fmt.Sprint(strings.ToLower(string(port.Protocol)), "-", port.Number), port.Number)
	}
	return service
}

// patched applies the user's strategic merge patch, if there is one.
func patched[T any](object *T, patches map[string]string, key string) (*T, error) {
	if patches[key] == "" {
		return object, nil
	}
	original, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	patch, err := yaml.YAMLToJSON([]byte(patches[key]))
	if err == nil {
		patch, err = strategicpatch.StrategicMergePatch(original, patch, object)
	}
	result := new(T)
	if err == nil {
		err = yaml.UnmarshalStrict(patch, result)
	}
	if err != nil {
		return nil, fmt.Errorf("the parameters' %s: %.300s", key, err.Error())
	}
	return result, nil
}
