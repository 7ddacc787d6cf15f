package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pkg/probe"
	"github.com/pilotd/pilotd/pkg/register"
)

// Registration says where the workload is registered, and on what condition.
type Registration struct {
	Etcd etcdclient.Options
	// Services each have the form NAME:PORT[=TARGETPORT].
	Services []string
	Weight   uint32
	TTL      time.Duration
	Probe    Probe
}

// Probe is the workload's own health check. At most one kind is set.
type Probe struct {
	HTTP, TCP, GRPC, Exec string
	GRPCService           string
	probe.Schedule
}

func (r Registration) isForEtcd() bool {
	return len(r.Etcd.Endpoints) > 0 || r.Etcd.HasCredentials() || len(r.Services) > 0
}

func (r Registration) wanted() bool { return r.isForEtcd() || r.Probe.isGiven() }

func (p Probe) isGiven() bool { return p.HTTP+p.TCP+p.GRPC+p.Exec+p.GRPCService != "" }

// endpoints returns a valid registration for each service port.
func (r Registration) endpoints(w Workload) ([]register.Config, error) {
	switch {
	case len(r.Etcd.Endpoints) == 0 || len(r.Services) == 0:
		return nil, errors.New("to register the workload, give both --etcdEndpoints and --service NAME:PORT")
	case len(w.IPs) == 0:
		return nil, errors.New("to register the workload, give the address at which clients reach it in --ip or $INSTANCE_IP")
	}
	var endpoints []register.Config
	for _, text := range r.Services {
		name, ports, _ := strings.Cut(text, ":")
		portText, targetText, mapped := strings.Cut(ports, "=")
		if !mapped {
			targetText = portText
		}
		port, portErr := strconv.ParseUint(portText, 10, 16)
		target, targetErr := strconv.ParseUint(targetText, 10, 16)
		if cmp.Or(portErr, targetErr) != nil {
			return nil, fmt.Errorf("--service %q: want NAME:PORT or NAME:PORT=TARGETPORT, with ports from 1 to 65535", text)
		}
		if strings.Contains(name, ".") {
			return nil, fmt.Errorf("--service %q: give only the service's name, and its namespace in --namespace", text)
		}
		endpoint := register.Config{
			Namespace: w.Namespace, Service: name, Port: int(port),
			Address: netip.AddrPortFrom(w.IPs[0], uint16(target)).String(),
			Labels:  w.Labels, Locality: model.Locality(w.Locality).String(), Network: w.Network, ServiceAccount: w.ServiceAccount,
			Weight: r.Weight, TTL: r.TTL,
		}
		if err := endpoint.Validate(); err != nil {
			return nil, fmt.Errorf("cannot register --service %q: %w", text, err)
		}
		if slices.ContainsFunc(endpoints, func(e register.Config) bool {
			return e.Service == name && e.Port == endpoint.Port && e.Address == endpoint.Address
		}) {
			return nil, fmt.Errorf("--service %q is given twice", text)
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

// check returns the chosen check. By default every endpoint must accept a connection.
func (p Probe) check(endpoints []register.Config) (probe.Check, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	switch {
	case p.HTTP != "":
		return probe.HTTP(p.HTTP, nil), nil
	case p.TCP != "":
		return probe.TCP(p.TCP), nil
	case p.GRPC != "":
		return probe.GRPC(p.GRPC, p.GRPCService), nil
	case p.Exec != "":
		return probe.Exec("/bin/sh", "-c", p.Exec), nil
	}
	return func(ctx context.Context) error {
		for _, endpoint := range endpoints {
			if err := probe.TCP(endpoint.Address)(ctx); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func (p Probe) validate() error {
	kinds := slices.DeleteFunc([]string{p.HTTP, p.TCP, p.GRPC, p.Exec}, func(s string) bool { return s == "" })
	switch {
	case len(kinds) > 1:
		return errors.New("give only one of --probeHTTP, --probeTCP, --probeGRPC and --probeExec")
	case p.HTTP != "" && !isHTTPURL(p.HTTP):
		return fmt.Errorf("--probeHTTP %q: want a URL such as http://127.0.0.1:8080/ready", p.HTTP)
	case p.TCP != "" && !isHostPort(p.TCP):
		return fmt.Errorf("--probeTCP %q: want HOST:PORT", p.TCP)
	case p.GRPC != "" && !isHostPort(p.GRPC):
		return fmt.Errorf("--probeGRPC %q: want HOST:PORT", p.GRPC)
	case p.GRPCService != "" && p.GRPC == "":
		return errors.New("--probeGRPCService needs --probeGRPC")
	case p.Period <= 0 || p.Timeout <= 0:
		return errors.New("--probePeriod and --probeTimeout must be positive")
	case p.InitialDelay < 0:
		return errors.New("--probeInitialDelay cannot be negative")
	case p.SuccessThreshold < 1 || p.FailureThreshold < 1:
		return errors.New("--probeSuccessThreshold and --probeFailureThreshold must be at least 1")
	}
	return nil
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

func isHostPort(text string) bool {
	host, port, _ := net.SplitHostPort(text) // on an error, both are empty
	n, err := strconv.ParseUint(port, 10, 16)
	return host != "" && err == nil && n != 0
}
