package main

import (
	"context"
	"flag"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// linearCache is this program itself, which serves when started as `discovery`.
func linearCache(t lab.T) subject {
	self, err := os.Executable()
	lab.Must(t, err)
	return subject{name: "LinearCache", path: self}
}

// serveLinearCache is the least EDS server that go-control-plane allows, fed from etcd as pilotd is.
func serveLinearCache(args []string) error {
	flags := flag.NewFlagSet("discovery", flag.ExitOnError)
	grpcAddr, httpAddr, etcdURL := flags.String("grpcAddr", "", ""), flags.String("httpAddr", "", ""), flags.String("etcdEndpoints", "", "")
	flags.String("secureGRPCAddr", "", "ignored")
	flags.String("monitoringAddr", "", "ignored")
	flags.String("httpsAddr", "", "ignored")
	if err := flags.Parse(args); err != nil {
		return err
	}
	ctx := context.Background()
	etcd, err := clientv3.NewFromURL(*etcdURL)
	if err != nil {
		return err
	}
	listing, err := etcd.Get(ctx, registrationPrefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}

	assignments := cache.NewLinearCache(string(lab.EDS))
	hosts := map[string]map[string]string{} // by cluster and key
	put := func(key, value []byte) error {
		parts := strings.Split(strings.TrimPrefix(string(key), registrationPrefix), "/")
		port, _ := strconv.Atoi(parts[2])
		name := (&service{namespace: parts[0], name: parts[1], port: port}).cluster()
		if hosts[name] == nil {
			hosts[name] = map[string]string{}
		}
		hosts[name][string(key)], _, _ = net.SplitHostPort(string(value))
		return assignments.UpdateResource(name, assignment(name, port, slices.Sorted(maps.Values(hosts[name]))))
	}
	for _, kv := range listing.Kvs {
		if err := put(kv.Key, kv.Value); err != nil {
			return err
		}
	}

	socket, err := net.Listen("tcp", *grpcAddr)
	if err != nil {
		return err
	}
	xds := grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(xds, server.NewServer(ctx, assignments, nil))
	failed := make(chan error, 2)
	go func() { failed <- xds.Serve(socket) }()
	go func() {
		failed <- http.ListenAndServe(*httpAddr, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}()
	for updates := etcd.Watch(ctx, registrationPrefix, clientv3.WithPrefix(), clientv3.WithRev(listing.Header.Revision+1)); ; {
		select {
		case err := <-failed:
			return err
		case update := <-updates:
			for _, event := range update.Events {
				if err := put(event.Kv.Key, event.Kv.Value); err != nil {
					return err
				}
			}
		}
	}
}

// assignment has the same content as pilotd's.
func assignment(name string, port int, hosts []string) *endpointv3.ClusterLoadAssignment {
	group := &endpointv3.LocalityLbEndpoints{Locality: &corev3.Locality{}, LoadBalancingWeight: wrapperspb.UInt32(uint32(len(hosts)))}
	for _, host := range hosts {
		address := &corev3.SocketAddress{Address: host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)}}
		group.LbEndpoints = append(group.LbEndpoints, &endpointv3.LbEndpoint{
			HealthStatus: corev3.HealthStatus_HEALTHY, LoadBalancingWeight: wrapperspb.UInt32(1),
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{
				Address: &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: address}},
			}},
		})
	}
	return &endpointv3.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{group}}
}
