package gatewayapi

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// accountAnnotation is Istio's.
const accountAnnotation = "gateway.istio.io/service-account"

// Infrastructure is what a Gateway runs on, in its own namespace.
type Infrastructure struct {
	// Service, unless empty, is the one that the user runs. Otherwise pilotd keeps objects of this Name.
	Service, Name string
	// Account is that of its proxies.
	Account string
	Ports   []Port
	// IPs are the ones that it asks for.
	IPs []netip.Addr
	// Patches are the user's strategic merge patches, in YAML, under the keys deployment, service and serviceAccount.
	Patches map[string]string
	// ParametersFault says why those are not known.
	ParametersFault Fault
}

// Port is one on which some listeners take connections.
type Port struct {
	Number   v1.PortNumber
	Protocol v1.ProtocolType
}

// PodSelector returns the label of a Gateway's pods.
func PodSelector(gateway string) map[string]string {
	if len(gateway) > 63 {
		gateway = ShortName(gateway)
	}
	return map[string]string{v1.GatewayNameLabelKey: gateway}
}

func (i *Infrastructure) addPort(listener v1.Listener) {
	if !slices.ContainsFunc(i.Ports, func(port Port) bool { return port.Number == listener.Port }) {
		i.Ports = append(i.Ports, Port{listener.Port, listener.Protocol})
	}
}

func (t Translator) infrastructure(gateway *v1.Gateway) (Infrastructure, Fault) {
	i := Infrastructure{Name: ShortName(gateway.Name + "-" + string(gateway.Spec.GatewayClassName))}
	i.Account = cmp.Or(gateway.Annotations[accountAnnotation], i.Name)
	for _, address := range gateway.Spec.Addresses {
		typ := ptr.Deref(address.Type, v1.IPAddressType)
		ip, err := netip.ParseAddr(address.Value)
		service, _, _ := strings.Cut(address.Value, ".")
		switch {
		case typ == v1.IPAddressType && address.Value == "":
		case typ == v1.IPAddressType && err == nil:
			i.IPs = append(i.IPs, ip)
		case typ == v1.HostnameAddressType && len(gateway.Spec.Addresses) == 1 && isHostname(service) &&
			(address.Value == service || address.Value == t.hostOf(gateway.Namespace, service)):
			i.Service = service
		default:
			return i, FaultOf(v1.GatewayReasonUnsupportedAddress, "expected IP addresses, or the Hostname of one Service in this namespace, found %.60s %.80q", typ, address.Value)
		}
	}
	ref := ptr.Deref(gateway.Spec.Infrastructure, v1.GatewayInfrastructure{}).ParametersRef
	if ref == nil {
		return i, Fault{}
	}
	id := model.ObjectID{Kind: string(ref.Kind), Namespace: gateway.Namespace, Name: ref.Name}
	if ref.Group != "" || id.Kind != "ConfigMap" {
		return i, FaultOf(v1.GatewayReasonInvalidParameters, "expected a ConfigMap for parameters, found %s", describe(id))
	}
	// A ConfigMap that goes missing must not take a running gateway's listeners, so that is left for its provisioning to tell.
	if parameters, err := t.Referent(id); err == nil {
		i.Patches = parameters.(*corev1.ConfigMap).Data
	} else {
		i.ParametersFault = FaultOf(v1.GatewayReasonInvalidParameters, "%s: %s", describe(id), err)
	}
	return i, Fault{}
}
