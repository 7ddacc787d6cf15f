package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	gatewayPortLabel   = "networking.istio.io/gatewayPort"
	defaultGatewayPort = 15443
	hbonePort          = 15008
)

// gatewayRole tells whether a Service is an east-west gateway. One that clients
// cannot use still counts, since it shows that its network is not reached directly.
func gatewayRole(object *corev1.Service, definition *model.Service) (model.GatewayRole, []model.Finding) {
	network := object.Labels[model.NetworkLabel]
	if network == "" {
		return model.GatewayRole{}, nil
	}
	unusable := func(field, cause string) (model.GatewayRole, []model.Finding) {
		return model.GatewayRole{Network: network}, []model.Finding{{
			Severity: model.Warning, Field: field, Cause: cause,
			Effect: fmt.Sprintf("clients cannot reach network %q through this gateway", network),
		}}
	}
	label := object.Labels[gatewayPortLabel]
	number, err := strconv.ParseUint(cmp.Or(label, strconv.Itoa(defaultGatewayPort)), 10, 16)
	port, exposed := definition.Port(uint16(number))
	_, hbone := definition.Port(hbonePort)
	hosts := externalHosts(object)
	switch {
	case label != "" && (err != nil || !exposed):
		return unusable(fmt.Sprintf("metadata.labels[%q]", gatewayPortLabel), fmt.Sprintf("%q is not one of the Service's TCP ports", label))
	case !exposed && hbone:
		return unusable("spec.ports", fmt.Sprintf("the gateway has the HBONE port %d, but not the TLS port %d", hbonePort, defaultGatewayPort))
	case !exposed:
		return model.GatewayRole{}, nil
	case len(hosts) == 0 && object.Spec.Type == corev1.ServiceTypeNodePort:
		return unusable("spec.type", "a gateway's node ports are not used (give it externalIPs or a load balancer)")
	}
	return model.GatewayRole{Network: network, Port: port.Number, Hosts: model.ListOf(hosts...)}, nil
}

func externalHosts(object *corev1.Service) []string {
	hosts := slices.Clone(object.Spec.ExternalIPs)
	for _, ingress := range object.Status.LoadBalancer.Ingress {
		if host := cmp.Or(ingress.IP, ingress.Hostname); host != "" {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
