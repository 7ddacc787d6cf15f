package webhook

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pilotd/pilotd/pilot/internal/agent"
)

const rewriteProbesAnnotation = annotationPrefix + "rewriteAppHTTPProbers"

// rewriteProbes sends the kubelet to the agent. Through Envoy, STRICT would fail every HTTP
// and gRPC probe, and every TCP probe would pass.
func (p *parts) rewriteProbes(_ Mesh, pod *corev1.Pod) error {
	if wanted, err := enabled(pod, rewriteProbesAnnotation, true); !wanted {
		return err
	}
	r := probeRewriter{parts: p, probes: agent.AppProbes{}}
	for i, c := range pod.Spec.InitContainers {
		r.container(fmt.Sprint("/spec/initContainers/", i), c)
	}
	for i, c := range pod.Spec.Containers {
		r.container(fmt.Sprint("/spec/containers/", i), c)
	}
	r.tellAgent()
	return nil
}

type probeRewriter struct {
	*parts
	probes agent.AppProbes
}

func (r probeRewriter) tellAgent() {
	if len(r.probes) > 0 {
		setJSON(&r.parts.container, agent.AppProbesEnv, r.probes)
	}
}

func (r probeRewriter) container(at string, c corev1.Container) {
	if isOverride(c) {
		return
	}
	probe := func(field, name string, own *corev1.Probe) {
		if own != nil {
			r.rewrite(at+"/"+field, agent.AppHealthPath+c.Name+"/"+name, c,
				agent.AppProbe{HTTPGet: own.HTTPGet, TCPSocket: own.TCPSocket, GRPC: own.GRPC, TimeoutSeconds: cmp.Or(own.TimeoutSeconds, 1)})
		}
	}
	probe("startupProbe", "startupz", c.StartupProbe)
	probe("readinessProbe", "readyz", c.ReadinessProbe)
	probe("livenessProbe", "livez", c.LivenessProbe)

	// A hook changes the application, and its port is open to all. Only who can read the pod learns the path.
	hook := func(field, name string, own *corev1.LifecycleHandler) {
		if own != nil {
			r.rewrite(at+"/lifecycle/"+field, agent.AppLifecyclePath+c.Name+"/"+name+"/"+rand.Text(), c, agent.AppProbe{HTTPGet: own.HTTPGet})
		}
	}
	if c.Lifecycle != nil {
		hook("postStart", "poststartz", c.Lifecycle.PostStart)
		hook("preStop", "prestopz", c.Lifecycle.PreStop)
	}
}

// rewrite leaves alone a command, and what is not aimed at a port of the application.
func (r probeRewriter) rewrite(at, path string, c corev1.Container, probe agent.AppProbe) {
	var action string
	switch {
	case probe.HTTPGet != nil && probe.HTTPGet.Host == "":
		action, probe.HTTPGet = "httpGet", probe.HTTPGet.DeepCopy()
		probe.HTTPGet.Port = numbered(probe.HTTPGet.Port, c)
	case probe.TCPSocket != nil && probe.TCPSocket.Host == "":
		action, probe.TCPSocket = "tcpSocket", &corev1.TCPSocketAction{Port: numbered(probe.TCPSocket.Port, c)}
	case probe.GRPC != nil:
		action = "grpc"
	default:
		return
	}
	if agent.CheckAppPort(probe.Port()) != nil {
		return
	}
	r.probes[path] = probe
	r.edits.remove(at + "/" + action)
	put(&r.edits, at+"/httpGet", corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(agent.StatusPort), Scheme: corev1.URISchemeHTTP})
}

func numbered(port intstr.IntOrString, c corev1.Container) intstr.IntOrString {
	named := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return port.Type == intstr.String && p.Name == port.StrVal })
	if named < 0 {
		return port
	}
	return intstr.FromInt32(c.Ports[named].ContainerPort)
}
