//go:build interop

package sidecar

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// scene is one test's namespace, with injection on.
type scene struct {
	*lab.Namespace
	t *testing.T
}

var lastScene atomic.Int32

func newScene(t *testing.T) *scene {
	t.Helper()
	name := fmt.Sprint("ns", lastScene.Add(1))
	// The label is there from the start, or else the API server's cache might lack it for the first pod.
	lab.Must(t, mesh.System.TryApply("{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {istio-injection: enabled}}}"))
	return &scene{mesh.System.Cluster.Namespace(t, name), t}
}

// apply formats a manifest, puts the namespace's name for $NS, and applies it. Services get their endpoints.
func (s *scene) apply(format string, args ...any) {
	s.t.Helper()
	s.Apply(strings.ReplaceAll(fmt.Sprintf(format, args...), "$NS", s.Name))
	mesh.SyncServices(s.Namespace)
}

// istio applies one of Istio's resources, whose spec is formatted as for apply.
func (s *scene) istio(kind, name, spec string, args ...any) {
	s.t.Helper()
	group := cmp.Or(map[string]string{
		"PeerAuthentication": "security", "RequestAuthentication": "security", "AuthorizationPolicy": "security", "Telemetry": "telemetry",
	}[kind], "networking")
	s.apply("{apiVersion: %s.istio.io/v1, kind: %s, metadata: {name: %s}, spec: %s}", group, kind, name, fmt.Sprintf(spec, args...))
}

// servicePorts declare all of the application's ports but the undeclared two. Only HTTP's number differs from its target.
const servicePorts = `[
	{name: http, port: 80, targetPort: 8080}, {name: http2, port: 8081}, {name: sniffed-http, port: 8082}, {name: https, port: 8443},
	{name: grpc, port: 7070}, {name: tcp, port: 9000}, {name: tcp-server-first, port: 9001}, {name: sniffed-tcp, port: 9002}]`

// service makes a Service with servicePorts for the pods whose App is its name. Each of more is a field of its spec.
func (s *scene) service(name string, more ...string) {
	s.t.Helper()
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: %s, %s}}", name, servicePorts, strings.Join(more, ", "))
}

// appUID is the application's user.
const appUID = 1000

// appProbe keeps a pod out of its Services until the application listens.
func appProbe() *corev1.Probe {
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt(testapp.HTTPPort)}}}
}

// podSpec describes a pod whose container "app" is package testapp. Only Name is needed.
type podSpec struct {
	Name string
	// App is the label app, and by default the name.
	App string
	// ServiceAccount is "default" if empty.
	ServiceAccount      string
	Labels, Annotations map[string]string
	// Unmeshed leaves the sidecar out.
	Unmeshed bool
	// Families is the lab's main family if empty.
	Families []lab.Family
	// Edit changes the pod before it is admitted.
	Edit func(*corev1.Pod)
}

// proxyConfig keeps all of Envoy's statistics, and has one balancer see every request.
const proxyConfig = `{concurrency: 1, proxyStatsMatcher: {inclusionRegexps: [".*"]}}`

// create has a pod admitted and given its network, but starts no container; pod.Start does.
func (s *scene) create(spec podSpec) *pod {
	s.t.Helper()
	manifest := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: spec.Name, Labels: map[string]string{"app": cmp.Or(spec.App, spec.Name)}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{NodeName: nodeName, ServiceAccountName: spec.ServiceAccount, AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{
			Name: "app", Image: "app", SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(appUID))},
			ReadinessProbe: appProbe(),
		}}},
	}
	if !spec.Unmeshed {
		manifest.Annotations["inject.istio.io/templates"], manifest.Annotations["proxy.istio.io/config"] = "sidecar", proxyConfig
	}
	maps.Copy(manifest.Labels, spec.Labels)
	maps.Copy(manifest.Annotations, spec.Annotations)
	if spec.Edit != nil {
		spec.Edit(&manifest)
	}
	return &pod{mesh.CreatePod(s.Namespace, manifest, spec.Families...)}
}

// start starts pods side by side, waits until they are ready, and returns them in order.
func (s *scene) start(specs ...podSpec) []*pod {
	s.t.Helper()
	pods := make([]*pod, len(specs))
	var all sync.WaitGroup
	for i, spec := range specs {
		all.Go(func() {
			p := s.create(spec)
			if err := p.Start(); err != nil {
				s.t.Error(err)
				return
			}
			s.t.Cleanup(func() { p.expectAllAccepted(s.t) })
			pods[i] = p
		})
	}
	all.Wait()
	for _, p := range pods {
		if p == nil {
			s.t.FailNow()
		}
	}
	return pods
}
