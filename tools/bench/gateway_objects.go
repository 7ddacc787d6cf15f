package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const (
	edgeNamespace, edgeIP = "shop", "10.1.0.1"
	edgePath              = "/apis/gateway.networking.k8s.io/v1/namespaces/" + edgeNamespace
)

// edge is a cluster with one Gateway, whose Service and pod are the user's.
type edge struct {
	*cluster
	// addr is where the gateway listens.
	addr string
	// backends is the number of services, at which the routes take turns.
	backends int
}

func startEdge(t lab.T, class string, backendPort, routes, backends int) edge {
	e := edge{startCluster(t, &workload{}), lab.NewAddr(), backends}
	e.api.InstallGatewayCRDs(t, "standard")
	e.configureIstiod(t, "{defaultProviders: {metrics: []}, enableAutoMtls: false}")
	port := int(netip.MustParseAddrPort(e.addr).Port())
	e.api.Namespace(t, edgeNamespace).Apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge},
		spec: {gatewayClassName: %s, addresses: [{type: Hostname, value: edge.%s.svc.cluster.local}], listeners: [{name: http, port: %d, protocol: HTTP}]}}`,
		class, edgeNamespace, port))

	puts := e.storeHTTP(&service{name: "edge", port: port, pods: []pod{{name: "edge-1", ip: netip.MustParseAddr(edgeIP)}}}, 0, port)
	for i := range backends {
		// Only the store takes a loopback address.
		name, ip := e.backendName(i), netip.AddrFrom4([...]byte{127, 1, byte(i >> 8), byte(i)})
		backend := &service{name: name, port: backendPort, pods: []pod{{name: name, ip: ip}}}
		puts = append(puts, e.storeHTTP(backend, 1+i, 80)...)
	}
	for i := range routes {
		route := e.routeObject(i)
		route.ObjectMeta = objectMeta(edgeNamespace, route.Name, nil)
		route.Generation = 1
		puts = append(puts, clientv3.OpPut(e.prefix+"/"+gatewayv1.GroupName+"/httproutes/"+edgeNamespace+"/"+route.Name, string(asJSON(route))))
	}
	commit(t, e.storage, puts)
	return e
}

// storeHTTP stores a service with one pod, which speaks HTTP/1.1.
func (e edge) storeHTTP(svc *service, index, port int) []clientv3.Op {
	svc.namespace = edgeNamespace
	object, slice := serviceObject(svc, clusterIP(index, false)), sliceObjects(svc)[0]
	object.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: int32(port), TargetPort: intstr.FromInt(svc.port)}}
	slice.Ports[0].Name = new("http")
	return []clientv3.Op{
		e.store("services/specs/"+edgeNamespace+"/"+svc.name, object), e.storePod(svc, svc.pods[0]), e.store("endpointslices/"+edgeNamespace+"/"+slice.Name, slice),
	}
}

func (e edge) backendName(i int) string { return fmt.Sprint("backend-", i%e.backends) }

func routeHost(i int) string { return fmt.Sprint("app-", i, ".example.test") }

func (e edge) routeObject(i int) *gatewayv1.HTTPRoute {
	backend := gatewayv1.BackendObjectReference{Name: gatewayv1.ObjectName(e.backendName(i)), Port: new(gatewayv1.PortNumber(80))}
	return &gatewayv1.HTTPRoute{
		TypeMeta:   metav1.TypeMeta{APIVersion: gatewayv1.GroupVersion.String(), Kind: "HTTPRoute"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("route-", i)},
		Spec: gatewayv1.HTTPRouteSpec{
			CommonRouteSpec: gatewayv1.CommonRouteSpec{ParentRefs: []gatewayv1.ParentReference{{Name: "edge"}}},
			Hostnames:       []gatewayv1.Hostname{gatewayv1.Hostname(routeHost(i))},
			Rules:           []gatewayv1.HTTPRouteRule{{BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: gatewayv1.BackendRef{BackendObjectReference: backend}}}}},
		},
	}
}

func asJSON(route *gatewayv1.HTTPRoute) []byte {
	encoded, err := json.Marshal(route)
	if err != nil {
		panic(err) // Every API type has an encoding.
	}
	return encoded
}

func (e edge) createRoute(i int) write {
	return e.write(http.MethodPost, edgePath+"/httproutes", runtime.ContentTypeJSON, asJSON(e.routeObject(i)))
}

// awaitStatus returns once every route has one, so that writing those is not charged to a change.
func (e edge) awaitStatus(t lab.T, routes int) {
	for deadline := time.Now().Add(2 * patience); ; time.Sleep(time.Second) {
		stored, err := e.storage.Get(t.Context(), e.prefix+"/"+gatewayv1.GroupName+"/httproutes/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		lab.Must(t, err)
		written := 0
		for _, key := range stored.Kvs {
			if key.Version > 1 {
				written++
			}
		}
		if written == routes {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s, only %d of %d routes have a status", 2*patience, written, routes)
		}
	}
}

// gatewayBootstrap makes the sample's Envoy the pod of an edge.
func gatewayBootstrap(sample, discoveryPort string, scoped bool) string {
	return strings.NewReplacer(
		"router~127.0.0.1", "router~"+edgeIP, "15010", discoveryPort,
		"LABELS: {", "NAMESPACE: "+edgeNamespace+"\n    CLUSTER_ID: Kubernetes\n    SCOPED_ROUTES: "+fmt.Sprint(scoped)+"\n    LABELS: {app: edge, ",
	).Replace(sample)
}
