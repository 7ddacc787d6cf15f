package istio

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func validateSidecar(r *Report, spec *networking.Sidecar) {
	validateSelector(r, "spec.workloadSelector.labels", spec.GetWorkloadSelector().GetLabels())
	validateIngress(r, spec)
	for i, listener := range spec.GetEgress() {
		validateEgressListener(r, model.ItemPath("spec.egress", i), listener)
		path := model.ItemPath("spec.egress", i) + ".hosts"
		if len(listener.GetHosts()) == 0 {
			r.Refuse(path, "at least one host is needed")
		}
		for j, entry := range listener.GetHosts() {
			namespace, host, ok := strings.Cut(entry, "/")
			if namespace != "~" { // Before a namespace, it makes the item an exclusion.
				namespace = strings.TrimPrefix(namespace, "~")
			}
			if !ok || !IsNamespace(namespace) && !slices.Contains([]string{"*", ".", "~"}, namespace) {
				r.Refuse(model.ItemPath(path, j), `expected NAMESPACE/HOST, such as "./*", found %.80q`, entry)
			} else {
				validateHostPattern(r, model.ItemPath(path, j), host)
			}
		}
	}
}

func validateEgressListener(r *Report, path string, listener *networking.IstioEgressListener) {
	const noListener = "sidecars get no listener of its own"
	ownListener := listener.GetBind() != "" || listener.GetCaptureMode() == networking.CaptureMode_NONE
	switch _, err := bindAddress(listener.GetBind()); {
	case err != nil:
		r.Warn(path+".bind", fmt.Sprintf("%.80q is not an IP address", listener.GetBind()), noListener)
	case ownListener && !isPort(listener.GetPort().GetNumber()):
		r.Warn(path+".port", "bind and captureMode need a port", noListener)
	case strings.EqualFold(listener.GetPort().GetProtocol(), "HTTP_PROXY"):
		r.Warn(path+".port.protocol", "a sidecar is no explicit HTTP proxy", "the listener has only the services of its own port")
	}
}

func validateIngress(r *Report, spec *networking.Sidecar) {
	const leftOut = "sidecars leave this listener out"
	validateConnectionPool(r, "spec.inboundConnectionPool", spec.GetInboundConnectionPool())
	for i, listener := range spec.GetIngress() {
		path := model.ItemPath("spec.ingress", i)
		validateConnectionPool(r, path+".connectionPool", listener.GetConnectionPool())
		if number := listener.GetPort().GetNumber(); !isPort(number) {
			r.Warn(path+".port.number", fmt.Sprintf("%d is not a port", number), leftOut)
		}
		if _, _, valid := defaultEndpoint(listener.GetDefaultEndpoint()); !valid {
			r.Warn(path+".defaultEndpoint", fmt.Sprintf("expected 127.0.0.1:PORT, 0.0.0.0:PORT, their IPv6 forms or unix:///PATH, found %.80q", listener.GetDefaultEndpoint()), leftOut)
		}
		if listener.GetCaptureMode() == networking.CaptureMode_NONE {
			r.Warn(path+".captureMode", "a sidecar takes inbound connections only by capture", "it does not bind the port itself")
		}
	}
}
