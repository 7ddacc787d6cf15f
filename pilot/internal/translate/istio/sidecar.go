package istio

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (t translator) scope(spec *networking.Sidecar) *ir.Scope {
	return &ir.Scope{
		Source: t.source, Selector: model.NewLabels(spec.GetWorkloadSelector().GetLabels()), Egress: each(spec.GetEgress(), egress),
		Ingress:     slices.DeleteFunc(each(spec.GetIngress(), ingress), func(in ir.Ingress) bool { return in.Port.Number == 0 }),
		InboundPool: optional(spec.GetInboundConnectionPool(), connectionPool),
		RefuseUnknown: optional(spec.GetOutboundTrafficPolicy(), func(policy *networking.OutboundTrafficPolicy) bool {
			return policy.GetMode() != networking.OutboundTrafficPolicy_ALLOW_ANY || policy.GetEgressProxy() != nil
		}),
	}
}

func egress(listener *networking.IstioEgressListener) ir.Egress {
	e := ir.Egress{Port: optional(listener.GetPort(), (*networking.SidecarPort).GetNumber), Imports: each(listener.GetHosts(), importOf)}
	bind, err := bindAddress(listener.GetBind())
	if isPort(e.Port.Get()) && err == nil {
		e.Bind, e.Uncaptured = bind, listener.GetCaptureMode() == networking.CaptureMode_NONE
	}
	return e
}

// bindAddress returns the zero value for none.
func bindAddress(text string) (netip.Addr, error) {
	if text == "" {
		return netip.Addr{}, nil
	}
	ip, err := netip.ParseAddr(text)
	return ip.Unmap().WithZone(""), err
}

func isPort(number uint32) bool { return number > 0 && number <= math.MaxUint16 }

// ingress returns the zero value for a listener that cannot be served.
func ingress(listener *networking.IstioIngressListener) ir.Ingress {
	port := listener.GetPort()
	endpoint, socket, valid := defaultEndpoint(listener.GetDefaultEndpoint())
	if !isPort(port.GetNumber()) || !valid {
		return ir.Ingress{}
	}
	return ir.Ingress{
		Port:     model.Port{Number: uint16(port.GetNumber()), Protocol: strings.ToUpper(port.GetProtocol())},
		Endpoint: endpoint, Socket: socket, Pool: optional(listener.GetConnectionPool(), connectionPool), NeedsTLS: listener.GetTls() != nil,
	}
}

// defaultEndpoint reads a port on loopback or on the pod's own address, a Unix socket, or nothing.
func defaultEndpoint(text string) (endpoint netip.AddrPort, socket string, valid bool) {
	const maxSocketBytes = 107
	if path, isSocket := strings.CutPrefix(text, UnixPrefix); isSocket || text == "" {
		return endpoint, path, text == "" || strings.IndexAny(path, "/@") == 0 && len(path) <= maxSocketBytes && !strings.Contains(path, "\x00")
	}
	if strings.HasPrefix(text, ":") {
		text = "127.0.0.1" + text
	}
	endpoint, err := netip.ParseAddrPort(strings.Replace(text, "localhost:", "127.0.0.1:", 1))
	ip := endpoint.Addr()
	return endpoint, "", err == nil && endpoint.Port() != 0 && ip.Zone() == "" && !ip.Is4In6() && (ip.IsLoopback() || ip.IsUnspecified())
}

// importOf reads NAMESPACE/HOST. A "~" before the namespace excludes, and on its own excludes from all.
func importOf(entry string) ir.Import {
	namespace, host, _ := strings.Cut(entry, "/")
	namespace, excludes := strings.CutPrefix(namespace, "~")
	return ir.Import{Namespace: cmp.Or(namespace, "*"), Host: strings.ToLower(host), Exclude: excludes}
}
