package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/replica"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

// replicaLabels are those in which the pods of one control plane agree, and differ from any other's.
var replicaLabels = []string{"app", "app.kubernetes.io/name", "app.kubernetes.io/component", "app.kubernetes.io/instance", "istio.io/rev"}

func (s *server) newReplicas() *replica.Set {
	host, _ := os.Hostname() // Without one, the replica goes by its address.
	return &replica.Set{Name: cmp.Or(os.Getenv("POD_NAME"), host), Namespace: s.options.Namespace, Peers: s.peers, TLS: s.peerTLS}
}

func (s *server) peers(ctx context.Context) (peers []replica.Peer) {
	for _, address := range s.options.Peers {
		host, port, _ := net.SplitHostPort(address) // validate refuses an address without a port.
		ips, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			peers = append(peers, replica.Peer{Address: address, Err: err})
		}
		for _, ip := range ips {
			peers = append(peers, replica.Peer{Address: net.JoinHostPort(ip, port)})
		}
	}
	_, port, _ := net.SplitHostPort(s.options.SecureGRPCAddr)
	for _, pod := range s.siblingPods() {
		peers = append(peers, replica.Peer{Name: pod.Workload.Name, Address: net.JoinHostPort(pod.Host(), port)})
	}
	slices.SortFunc(peers, func(a, b replica.Peer) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	return peers
}

// siblingPods returns the other pods of this one's workload that have an address.
func (s *server) siblingPods() []*model.Pod {
	o, selector := s.options, map[string]string{}
	own := s.pods.Get(o.ClusterID, model.PodKey{Namespace: o.Namespace, Name: s.replicas.Name})
	if own == nil {
		return nil
	}
	for _, key := range replicaLabels {
		if value, has := own.Workload.Labels.Lookup(key); has {
			selector[key] = value
		}
	}
	if len(selector) == 0 {
		return nil
	}
	return slices.DeleteFunc(s.pods.Select(o.Namespace, model.NewLabels(selector))[o.ClusterID], func(pod *model.Pod) bool { return pod == own || !pod.IP.IsValid() })
}

func (s *server) peerTLS() (*tls.Config, error) {
	if s.options.SecureGRPCAddr == "" {
		return nil, errors.New("replicas ask each other on the secure port, which is off")
	}
	config, err := s.certificates.ClientTLS(authn.Identity{Namespace: s.options.Namespace, ServiceAccount: "pilotd"})
	if err != nil {
		return nil, err
	}
	config.ServerName = "pilotd." + s.options.Namespace + ".svc"
	if s.authority == nil { // It is the one name that an outside CA must put in.
		config.ServerName = s.options.discoveryHost()
	}
	return config, nil
}
