package sidecar

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// observeHTTP completes a connection manager, whose last HTTP filter is the router.
func observeHTTP(*hcmv3.HttpConnectionManager, resolve.Telemetry, corev3.TrafficDirection) {}

// observeTCP completes a TCP proxy.
func observeTCP(*tcpproxyv3.TcpProxy, resolve.Telemetry, corev3.TrafficDirection) {}

// observeCluster completes a cluster. The service is the one that it leads to or, if it is inbound, the first that has its port. It may be unset.
func observeCluster(*clusterv3.Cluster, model.ServiceKey) {}

// reviewTelemetry notes what a sidecar does not do of an object as it is written.
func reviewTelemetry(ir.Object, common.Notes) {}
