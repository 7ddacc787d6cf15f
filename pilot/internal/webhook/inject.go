package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	templatesAnnotation = "inject.istio.io/templates"
	// optOutKey is a label, or in older manifests an annotation.
	optOutKey = "sidecar.istio.io/inject"
)

// systemNamespaces never get the default template, as in Istio. The chart's webhooks have the same list.
var systemNamespaces = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

type injector struct {
	mesh                Mesh
	defaultTemplate     string
	successes, failures prometheus.Counter
}

func (i *injector) review(_ context.Context, request *admissionv1.AdmissionRequest) verdict {
	if request.Kind.Group != "" || request.Kind.Kind != "Pod" || request.Operation != admissionv1.Create {
		return verdict{}
	}
	var pod corev1.Pod
	v := verdict{refusal: json.Unmarshal(request.Object.Raw, &pod)}
	if v.refusal == nil {
		pod.Namespace = request.Namespace
		v = i.inject(&pod)
	}
	if v.refusal != nil {
		i.failures.Inc()
	} else if len(v.patch) > 0 {
		i.successes.Inc()
	}
	return v
}

func (i *injector) inject(pod *corev1.Pod) (v verdict) {
	known, unknown := templatesOf(pod)
	if len(known)+len(unknown) == 0 && i.defaultTemplate != "" && !pod.Spec.HostNetwork && !slices.Contains(systemNamespaces, pod.Namespace) {
		known = []string{i.defaultTemplate}
	}
	if len(known) == 0 || optsOut(pod) {
		return v
	}
	if len(known) > 1 && slices.Contains(known, sidecarTemplate) {
		known = slices.DeleteFunc(known, func(name string) bool { return name == sidecarTemplate })
		v.warnings = append(v.warnings, templatesAnnotation+": sidecar is ignored, since the pod names a proxyless template too")
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name != agentContainer && c.Name != bootstrapContainer || (known[0] == sidecarTemplate || known[0] == gatewayTemplate) && isOverride(c) {
			continue
		}
		if c.Image == autoImage {
			v.refusal = errors.New(`pilotd does not merge a container with "image: auto" into a proxyless template; ` +
				"remove it, and use the sidecar.istio.io/proxyImage, proxyCPU and proxyMemory annotations")
		}
		return v // It is a copy of an injected pod, or another injector came first.
	}
	if len(known) > 1 {
		return verdict{refusal: fmt.Errorf("%s names both %s and %s; choose one", templatesAnnotation, known[0], known[1])}
	}
	parts, err := templates[known[0]](i.mesh, pod)
	if err != nil {
		return verdict{refusal: err}
	}
	for _, name := range unknown {
		v.warnings = append(v.warnings, fmt.Sprintf("%s: pilotd has no template %.60q; it is ignored", templatesAnnotation, name))
	}
	// The edits go first, since they name init containers by index.
	v.patch, v.warnings = parts.edits, append(v.warnings, parts.warnings...)
	v.patch.setKeys("/metadata/labels", pod.Labels, parts.labels)
	v.patch.setKeys("/metadata/annotations", pod.Annotations, parts.annotations)
	insert := appendTo[corev1.Container]
	if parts.first {
		insert = prependTo
	}
	if parts.isMain {
		put(&v.patch, "/spec/containers/-", parts.container)
	} else {
		parts.before = append(parts.before, parts.container)
	}
	insert(&v.patch, "/spec/initContainers", pod.Spec.InitContainers, parts.before...)
	appendTo(&v.patch, "/spec/volumes", pod.Spec.Volumes, parts.volumes...)
	for n, c := range pod.Spec.Containers {
		var env []corev1.EnvVar
		for _, variable := range parts.env {
			own := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == variable.Name })
			if own < 0 {
				env = append(env, variable)
			} else if c.Env[own].Value != variable.Value {
				v.warnings = append(v.warnings, fmt.Sprintf("container %s keeps its own %s, and not %q", c.Name, variable.Name, variable.Value))
			}
		}
		path := "/spec/containers/" + strconv.Itoa(n)
		appendTo(&v.patch, path+"/env", c.Env, env...)
		appendTo(&v.patch, path+"/volumeMounts", c.VolumeMounts, parts.mounts...)
	}
	return v
}

func templatesOf(pod *corev1.Pod) (known, unknown []string) {
	for name := range strings.SplitSeq(pod.Annotations[templatesAnnotation], ",") {
		switch name = strings.TrimSpace(name); {
		case name == "" || slices.Contains(known, name):
		case templates[name] != nil:
			known = append(known, name)
		default:
			unknown = append(unknown, name)
		}
	}
	return known, unknown
}

func optsOut(pod *corev1.Pod) bool {
	value, labelled := pod.Labels[optOutKey]
	if !labelled {
		value = pod.Annotations[optOutKey]
	}
	return strings.EqualFold(value, "false")
}
