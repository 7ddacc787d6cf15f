package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const slicesPath = "/apis/discovery.k8s.io/v1/"

// cluster is a real API server that holds a workload.
type cluster struct {
	*workload
	api        *lab.APIServer
	kubeconfig string
	http       *http.Client
	// storage is the API server's etcd, in which its keys have prefix.
	storage *clientv3.Client
	prefix  string
}

func startCluster(t lab.T, w *workload) *cluster {
	t.Logf("starting an API server with %d services", len(w.services))
	c := &cluster{workload: w, api: lab.StartAPIServer(t)}
	c.api.InstallIstioCRDs(t)
	c.kubeconfig = c.api.Kubeconfig(t, lab.Access{})
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	lab.Must(t, err)
	c.http, err = rest.HTTPClientFor(config)
	lab.Must(t, err)
	c.storage, c.prefix = connectEtcd(t, c.api.EtcdURL), c.api.EtcdPrefix

	c.api.Namespace(t, "istio-system")
	for i := range w.namespaces {
		c.api.Namespace(t, w.services[i].namespace)
	}
	// Seeding through the API would take minutes. Measured writes all go through it.
	var puts []clientv3.Op
	for zone := range zones {
		puts = append(puts, c.store("minions/"+nodeName(zone), nodeObject(zone)))
	}
	for i, svc := range w.services {
		puts = append(puts, c.storeService(svc, i))
		for _, p := range svc.pods {
			puts = append(puts, c.storePod(svc, p))
		}
		for _, slice := range sliceObjects(svc) {
			puts = append(puts, c.store("endpointslices/"+svc.namespace+"/"+slice.Name, slice))
		}
	}
	commit(t, c.storage, puts)
	return c
}

func connectEtcd(t lab.T, url string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
	lab.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func commit(t lab.T, etcd *clientv3.Client, puts []clientv3.Op) {
	for batch := range slices.Chunk(puts, 100) {
		_, err := etcd.Txn(t.Context()).Then(batch...).Commit()
		lab.Must(t, err)
	}
}

func register(t lab.T, etcd *clientv3.Client, w *workload) {
	var puts []clientv3.Op
	for _, svc := range w.services {
		for i, ip := range svc.registered {
			puts = append(puts, registration(svc, i, ip))
		}
	}
	commit(t, etcd, puts)
}

const registrationPrefix = "/pilotd/v1/endpoints/"

func registration(svc *service, index int, ip netip.Addr) clientv3.Op {
	return clientv3.OpPut(fmt.Sprint(registrationPrefix, svc.namespace, "/", svc.name, "/", svc.port, "/", index), fmt.Sprint(ip, ":", svc.port))
}

func encode(object runtime.Object) []byte {
	var encoded bytes.Buffer
	if err := protobuf.NewSerializer(nil, nil).Encode(object, &encoded); err != nil {
		panic(err) // Every built-in type has an encoding.
	}
	return encoded.Bytes()
}

func (c *cluster) store(key string, object runtime.Object) clientv3.Op {
	return clientv3.OpPut(c.prefix+"/"+key, string(encode(object)))
}

func (c *cluster) storeService(svc *service, index int) clientv3.Op {
	return c.store("services/specs/"+svc.namespace+"/"+svc.name, serviceObject(svc, clusterIP(index, c.captured)))
}

func (c *cluster) storePod(svc *service, p pod) clientv3.Op {
	return c.store("pods/"+svc.namespace+"/"+p.name, podObject(svc, p))
}

func (c *cluster) request(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.api.Addr+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %q", method, path, response.Status, text)
	}
	return response.Body, nil
}

// write is one request to a source, prepared so that only the request itself is timed.
type write func(context.Context) error

func (c *cluster) write(method, path, contentType string, body []byte) write {
	return func(ctx context.Context) error {
		answer, err := c.request(ctx, method, path, contentType, body)
		if err != nil {
			return err
		}
		defer answer.Close()
		_, err = io.Copy(io.Discard, answer)
		return err
	}
}

// writeSlice writes the slice that holds a service's pod.
func (c *cluster) writeSlice(svc *service, podIndex int) write {
	slice := sliceObjects(svc)[podIndex/sliceSize]
	return c.write(http.MethodPut, slicesPath+"namespaces/"+svc.namespace+"/endpointslices/"+slice.Name, runtime.ContentTypeProtobuf, encode(slice))
}

// moveEndpoint gives one of a service's pods a new address.
func (c *cluster) moveEndpoint(svc *service) (marker string, w write) {
	i := c.random.IntN(len(svc.pods))
	svc.pods[i].ip = c.newIP()
	return svc.pods[i].ip.String(), c.writeSlice(svc, i)
}

func (c *cluster) writeRule(kind, plural, namespace, spec string) write {
	return c.write(http.MethodPatch,
		"/apis/networking.istio.io/v1/namespaces/"+namespace+"/"+plural+"/bench?fieldManager=bench", "application/apply-patch+yaml",
		fmt.Appendf(nil, "{apiVersion: networking.istio.io/v1, kind: %s, metadata: {name: bench}, spec: %s}", kind, spec))
}

func (c *cluster) deleteRule(plural, namespace string) write {
	return c.write(http.MethodDelete, "/apis/networking.istio.io/v1/namespaces/"+namespace+"/"+plural+"/bench", runtime.ContentTypeJSON, nil)
}

// watchSlices passes on each raw event until ctx ends. No control plane can learn of a change sooner.
func (c *cluster) watchSlices(ctx context.Context, event func([]byte)) error {
	const fromNow = "watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"
	body, err := c.request(ctx, http.MethodGet, slicesPath+"endpointslices?"+fromNow, "", nil)
	if err != nil {
		return err
	}
	go func() {
		defer body.Close()
		for length := uint32(0); binary.Read(body, binary.BigEndian, &length) == nil; {
			frame := make([]byte, length)
			if _, err := io.ReadFull(body, frame); err != nil {
				return
			}
			event(frame)
		}
	}()
	return nil
}
