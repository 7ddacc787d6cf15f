package lab

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Namespace is a Kubernetes namespace that belongs to one test. Its objects
// outlive the test, and every pilotd on the cluster sees them.
type Namespace struct {
	Name    string
	Cluster *APIServer

	t        T
	deployed map[string][]*Backend
}

var lastNamespace atomic.Uint32

// NewNamespace makes a namespace with a new name in the shared cluster.
func NewNamespace(t T) *Namespace {
	t.Helper()
	return SharedCluster(t).Namespace(t, fmt.Sprintf("ns%d", lastNamespace.Add(1)))
}

// Namespace makes the namespace if it does not exist.
func (a *APIServer) Namespace(t T, name string) *Namespace {
	t.Helper()
	n := a.Existing(t, name)
	if n.TryGet("Namespace", name, nil) != nil { // Applying it again would take off its labels.
		n.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", name))
	}
	return n
}

// Existing returns a namespace that somebody else makes and removes.
func (a *APIServer) Existing(t T, name string) *Namespace {
	return &Namespace{Name: name, Cluster: a, t: t, deployed: map[string][]*Backend{}}
}

// Apply creates or updates the objects of a YAML manifest, status included.
// Those that need a namespace and name none go in this one.
func (n *Namespace) Apply(manifest string) {
	n.t.Helper()
	Must(n.t, n.TryApply(manifest))
}

// TryApply is Apply for a manifest that may be refused.
func (n *Namespace) TryApply(manifest string) error {
	return eachDocument(manifest, func(object *unstructured.Unstructured) error { return n.Cluster.apply(n.Name, object) })
}

// Put creates or updates objects, in the order given.
func (n *Namespace) Put(objects ...Object) {
	n.t.Helper()
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.kubernetes(n.Name))
		Must(n.t, err)
		if _, isPod := object.(Pod); !isPod {
			delete(fields, "status")
		}
		Must(n.t, n.Cluster.apply(n.Name, &unstructured.Unstructured{Object: fields}))
	}
}

// Create posts one object, and returns the API server's warnings or its refusal. It fills stored, unless that is nil.
func (n *Namespace) Create(manifest string, stored any) (warnings []string, err error) {
	err = eachDocument(manifest, func(object *unstructured.Unstructured) error {
		r, err := n.Cluster.discover(object.GetAPIVersion(), object.GetKind())
		if err == nil {
			warnings, err = n.Cluster.exchange(http.MethodPost, r.path(n.Name, ""), object, stored)
		}
		return err
	})
	return warnings, err
}

// Get reads an object of a kind that was applied before.
func (n *Namespace) Get(kind, name string, into any) {
	n.t.Helper()
	Must(n.t, n.TryGet(kind, name, into))
}

// TryGet is Get for an object that may be missing.
func (n *Namespace) TryGet(kind, name string, into any) error {
	path, err := n.Cluster.pathOf(n.Name, kind, name)
	if err != nil {
		return err
	}
	return n.Cluster.do(http.MethodGet, path, nil, into)
}

// Delete removes an object at once, as in Delete("Pod", "a").
func (n *Namespace) Delete(kind, name string) {
	n.t.Helper()
	Must(n.t, n.Cluster.delete(n.Name, kind, name))
}

// Deploy does the work of a Deployment and its controllers: it leaves a Service
// with the port "grpc", a Pod for each backend and no others, and an
// EndpointSlice for each IP family, named SERVICE-ipv4 or SERVICE-ipv6. Call it
// again to scale. The backends of the first call decide the Service's families.
func (n *Namespace) Deploy(service string, backends ...*Backend) {
	n.t.Helper()
	before, known := n.deployed[service]
	labels := map[string]string{"app": service}
	var families []Family
	for _, b := range slices.Concat(before, backends) {
		for _, ip := range b.IPs {
			if !slices.Contains(families, familyOf(ip)) {
				families = append(families, familyOf(ip))
			}
		}
	}
	if !known {
		n.Put(Service{Name: service, Selector: labels, Families: families})
	}
	for _, b := range backends {
		if !slices.Contains(before, b) {
			all := maps.Clone(labels)
			maps.Copy(all, b.pod.Labels)
			n.Put(Pod{Name: b.Name, IPs: b.IPs, Labels: all, ServiceAccount: b.pod.ServiceAccount})
		}
	}
	for _, family := range families {
		slice := EndpointSlice{Name: service + "-" + strings.ToLower(string(family)), Service: service, Family: family}
		for _, b := range backends {
			if i := slices.IndexFunc(b.IPs, func(ip netip.Addr) bool { return familyOf(ip) == family }); i >= 0 {
				slice.Endpoints = append(slice.Endpoints, Endpoint{IP: b.IPs[i], Pod: b.Name})
			}
		}
		n.Put(slice)
	}
	for _, b := range before {
		if !slices.Contains(backends, b) {
			n.Delete("Pod", b.Name)
		}
	}
	n.deployed[service] = slices.Clone(backends)
}

// Host returns a service's full host name.
func (n *Namespace) Host(service string) string {
	return service + "." + n.Name + ".svc.cluster.local"
}

// Target returns what a client dials to reach a service on [Port].
func (n *Namespace) Target(service string) string {
	return fmt.Sprintf("%s:%d", n.Host(service), Port)
}

// StartPilot starts a pilotd on the namespace's cluster and waits until it is ready.
func (n *Namespace) StartPilot(flags ...string) *Pilot {
	n.t.Helper()
	p := n.NewPilot("", flags...)
	p.Start()
	return p
}

// NewPilot returns a pilotd that runs as the chart's service account. It dials the API server at via, unless that is empty.
// It sees the objects of other tests, so it writes no Findings unless its flags say so.
func (n *Namespace) NewPilot(via string, flags ...string) *Pilot {
	n.t.Helper()
	home := systemNamespace
	if i := max(slices.Index(flags, "--namespace"), slices.Index(flags, "-n")); i >= 0 {
		home = flags[i+1]
	}
	access := Access{Addr: via, Token: n.Cluster.chartToken(n.t, home)}
	return NewPilot(n.t, append([]string{"--kubeconfig", n.Cluster.Kubeconfig(n.t, access), "--writeFindings=false"}, flags...)...)
}

// Events returns all of the namespace's.
func (n *Namespace) Events() []corev1.Event {
	n.t.Helper()
	var events corev1.EventList
	Must(n.t, n.Cluster.do(http.MethodGet, "/api/v1/namespaces/"+n.Name+"/events", nil, &events))
	return events.Items
}
