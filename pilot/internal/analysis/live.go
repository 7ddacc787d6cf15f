package analysis

import (
	"net/netip"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Live is what only a running server knows.
type Live interface {
	// Shards returns those of a service.
	Shards(model.ServiceKey) model.EndpointShards
	// FailedClosed reports whether the client has lost a cluster's endpoints for rejecting its TLS.
	FailedClosed(xds.ClusterName) bool
	// Residents returns every pod, entry, registration and connected client. Without Kubernetes there may be others, and complete is false.
	Residents() (all []Resident, complete bool)
	// Resident completes what is known of a workload.
	Resident(cluster, namespace string, workload *model.Workload) Resident
	// RootsDiffer reports whether two clusters are known to share no root of trust.
	RootsDiffer(a, b string) bool
	// GetsSecret reports whether a gateway gets a secret, if that can be told in time.
	GetsSecret(gateway model.Account, name string) (gets, known bool)
	// Unread returns the sources that have yet to give a listing, in order.
	Unread() []string
}

// Resident is a workload of the mesh.
type Resident struct {
	Cluster, Namespace string
	// Workload has the data plane that the workload's streams show, if it has any to this replica.
	model.Workload
	// IP and Ports are those of its pod, if it has one.
	IP    netip.Addr
	Ports model.List[model.ContainerPort]
	// Connected means that it has a stream, and Listens that one of those is an xDS-enabled gRPC server's.
	Connected, Listens bool
	// MayLackRBAC is as in model.Proxy.
	MayLackRBAC bool
}

// Class is all that an audit tells workloads apart by.
type Class struct {
	cluster, namespace, account string
	labels                      model.Labels
	dataplane                   model.Dataplane
	ports                       model.List[model.ContainerPort]
}

// Class is the same for replicas.
func (r Resident) Class() Class {
	return Class{r.Cluster, r.Namespace, r.ServiceAccount, r.Labels, r.Dataplane, r.Ports}
}

func (r Resident) account() string {
	if r.ServiceAccount == "" {
		return "default"
	}
	return r.ServiceAccount
}

// proxy returns the client that the workload is, or would be.
func (r Resident) proxy() model.Proxy {
	isSidecar := r.Dataplane == model.Sidecar
	return model.Proxy{
		Proxyless: !isSidecar, IsSidecar: isSidecar, SDS: isSidecar, MayLackRBAC: r.MayLackRBAC,
		Cluster: r.Cluster, Namespace: r.Namespace, Workload: r.Workload, Ports: r.Ports,
	}
}
