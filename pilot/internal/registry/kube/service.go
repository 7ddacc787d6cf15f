package kube

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const exportToAnnotation = "networking.istio.io/exportTo"

// service is what matters of a Service.
type service struct {
	// definition has no key or origin until the state, which knows the cluster, takes it in.
	definition    model.Service
	externalHosts model.List[string]
	// findings have no Object either.
	findings model.List[model.Finding]
	// prefersIPv6 means that a dual-stack endpoint's first address is of that family.
	prefersIPv6, singleStack bool
	// allReady is publishNotReadyAddresses.
	allReady bool
}

func (s *service) Key() kubeclient.Key { return keyOf(&s.definition) }

func keyOf(service *model.Service) kubeclient.Key {
	return kubeclient.Key{Namespace: service.Origin.Namespace, Name: service.Origin.Name}
}

func slimService(object *corev1.Service) *service {
	spec := &object.Spec
	slim := &service{
		definition: model.Service{
			Created:  object.CreationTimestamp.Time,
			Ports:    servicePorts(spec.Ports),
			ExportTo: parseExportTo(object.Annotations[exportToAnnotation]),
		},
		externalHosts: model.ListOf(externalHosts(object)...),
		prefersIPv6:   len(spec.IPFamilies) > 0 && spec.IPFamilies[0] == corev1.IPv6Protocol,
		singleStack:   len(spec.IPFamilies) == 1,
		allReady:      spec.PublishNotReadyAddresses,
	}
	distribution := distributionChoice{ptr.Deref(spec.TrafficDistribution, ""), object.Annotations[model.DistributionAnnotation]}
	session := sessionChoice{object.Labels[sessionCookieLabel], object.Labels[sessionHeaderLabel]}
	gateway, gatewayFault := gatewayRole(object, &slim.definition)
	slim.definition.Distribution, slim.definition.SessionCookie, slim.definition.Gateway = distribution.value(), session.value(), gateway
	silences := model.Silences(object.Annotations[model.SilenceAnnotation])
	slim.findings = model.ListOf(slices.Concat(distribution.findings(), session.findings(), gatewayFault, silences)...)
	if spec.Type == corev1.ServiceTypeExternalName {
		slim.definition.Resolution = model.Alias
		slim.definition.AliasFor = strings.ToLower(strings.TrimSuffix(spec.ExternalName, "."))
	} else {
		slim.definition.Selector = model.NewLabels(spec.Selector)
		slim.definition.Headless = spec.ClusterIP == corev1.ClusterIPNone
		slim.definition.Addresses = clusterIPs(spec)
		// The policy is for calls to the cluster IP.
		slim.definition.NodeLocal = !slim.definition.Headless && ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal
	}
	return slim
}

func clusterIPs(spec *corev1.ServiceSpec) []netip.Prefix {
	var addresses []netip.Prefix
	for _, text := range append([]string{spec.ClusterIP}, spec.ClusterIPs...) {
		if ip := parseIP(text); ip.IsValid() {
			addresses = append(addresses, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return slices.Clone(slices.Compact(addresses))
}

func (s *service) equal(other *service) bool {
	return s.prefersIPv6 == other.prefersIPv6 && s.singleStack == other.singleStack && s.allReady == other.allReady &&
		s.findings == other.findings && s.externalHosts == other.externalHosts && s.definition.Equal(&other.definition)
}

func (s *service) isPrimary(family corev1.IPFamily) bool {
	return s.prefersIPv6 == (family == corev1.IPv6Protocol)
}

// Define returns what the registry makes of a Service. Its findings name no object.
func Define(object *corev1.Service, origin model.ObjectRef, domain string) (*model.Service, []model.Finding) {
	slim := slimService(object)
	slim.definition.ServiceKey, slim.definition.Origin = model.KubeServiceKey(origin.Name, origin.Namespace, domain), origin
	return &slim.definition, slim.findings.Slice()
}

// takes reports whether the service uses a slice of the given family. Without a
// selector the slices are somebody's own choice, while the Service's family is
// only that of a cluster IP, which xDS clients do not dial.
func (s *service) takes(family corev1.IPFamily) bool {
	return s.isPrimary(family) || !s.singleStack || s.definition.Selector.Empty()
}

// portNamed finds a port by name. A Service's only port may have the empty name.
func (s *service) portNamed(name string) (number uint16, ok bool) {
	for _, port := range s.definition.Ports {
		if port.Name == name {
			return port.Number, true
		}
	}
	return 0, false
}

func servicePorts(declared []corev1.ServicePort) []model.Port {
	var ports []model.Port
	for _, port := range declared {
		number, valid := portNumber(port.Port)
		if !valid || !isTCP(port.Protocol) {
			continue
		}
		slim := model.Port{Number: number, Name: port.Name, Protocol: applicationProtocol(port)}
		if port.TargetPort.Type == intstr.String {
			slim.TargetName = port.TargetPort.StrVal
		} else {
			slim.TargetNumber, _ = portNumber(port.TargetPort.IntVal)
		}
		ports = append(ports, slim)
	}
	return model.SortPorts(ports)
}

func portNumber(number int32) (uint16, bool) {
	if number < 1 || number > 65535 {
		return 0, false
	}
	return uint16(number), true
}

func isTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }

var (
	// protocolPrefixes are those that Istio knows in a port's name. GRPC-WEB must precede GRPC.
	protocolPrefixes = []string{"GRPC-WEB", "GRPC", "HTTP", "HTTP2", "HTTPS", "TCP", "TLS", "MONGO", "MYSQL", "REDIS"}
	// standardProtocols translates the appProtocol values that Kubernetes defines.
	standardProtocols = map[string]string{"kubernetes.io/h2c": "HTTP2", "kubernetes.io/ws": "HTTP", "kubernetes.io/wss": "HTTPS"}
)

// applicationProtocol reads appProtocol, or else a name of the form protocol[-suffix].
func applicationProtocol(port corev1.ServicePort) string {
	if declared := port.AppProtocol; declared != nil && *declared != "" {
		return cmp.Or(standardProtocols[*declared], strings.ToUpper(*declared))
	}
	name := strings.ToUpper(port.Name) + "-"
	for _, protocol := range protocolPrefixes {
		if strings.HasPrefix(name, protocol+"-") {
			return protocol
		}
	}
	return ""
}

func parseExportTo(annotation string) model.ExportTo {
	var namespaces model.ExportTo
	for namespace := range strings.SplitSeq(annotation, ",") {
		namespace = strings.TrimSpace(namespace)
		if namespace != "" {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
