package serviceentry

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

var resolutions = map[networking.ServiceEntry_Resolution]model.Resolution{
	networking.ServiceEntry_STATIC:          model.Static,
	networking.ServiceEntry_DNS:             model.DNS,
	networking.ServiceEntry_DNS_ROUND_ROBIN: model.DNSRoundRobin,
	networking.ServiceEntry_NONE:            model.Passthrough,
	networking.ServiceEntry_DYNAMIC_DNS:     model.DynamicDNS,
}

// serviceEntry is the part of a ServiceEntry that can be served. It is immutable.
type serviceEntry struct {
	*config.Object
	services   []model.ServiceKey
	ports      []model.Port
	addresses  []netip.Prefix
	resolution model.Resolution
	// exportTo is sorted, and empty for the mesh's default.
	exportTo model.ExportTo

	// The endpoints are inline, or the host's own name, or whatever selector
	// matches. An empty selector matches every workload in the namespace.
	inline       []*workload
	resolvesHost bool
	selects      bool
	selector     model.Labels
}

func newServiceEntry(object *config.Object, spec *networking.ServiceEntry) (*serviceEntry, []model.Finding) {
	var findings []model.Finding
	warn := func(field, cause, effect string) {
		findings = append(findings, object.Finding(model.Warning, field, cause, effect))
	}
	entry := &serviceEntry{Object: object}
	const onlySidecars = "gRPC clients and plain Envoys are not served "
	var known bool
	entry.resolution, known = resolutions[spec.GetResolution()]
	if !known {
		warn("spec.resolution", fmt.Sprintf("resolution %s is unknown", spec.GetResolution()), "the entry is not served")
		return entry, findings
	}
	if entry.needsSidecar() {
		warn("spec.resolution", fmt.Sprintf("resolution %s needs a sidecar (for others, use STATIC or DNS)", spec.GetResolution()), onlySidecars+"the entry")
	}
	entry.selects = spec.GetWorkloadSelector() != nil
	entry.resolvesHost = (entry.resolution == model.DNS || entry.resolution == model.DNSRoundRobin) && !entry.selects && len(spec.GetEndpoints()) == 0
	if len(spec.GetPorts()) == 0 {
		warn("spec.ports", "there is no port to dial", "the entry is not served")
		return entry, findings
	}
	for i, host := range spec.GetHosts() {
		switch path, wildcard := model.ItemPath("spec.hosts", i), strings.HasPrefix(host, "*"); {
		case wildcard && entry.resolvesHost:
			warn(path, fmt.Sprintf("%q is a wildcard, which DNS cannot resolve (use NONE or DYNAMIC_DNS)", host), "this host is not served")
			continue
		case wildcard && !entry.needsSidecar():
			warn(path, fmt.Sprintf("%q is a wildcard, which needs a sidecar", host), onlySidecars+"this host")
		}
		entry.services = append(entry.services, serviceKey(host, object.Ref.Namespace))
	}
	for _, text := range spec.GetAddresses() {
		if block, ok := ir.ParseIPBlock(text); ok && (!block.Addr().IsUnspecified() || !block.IsSingleIP()) {
			entry.addresses = append(entry.addresses, block)
		}
	}
	for _, port := range spec.GetPorts() {
		entry.ports = append(entry.ports, model.Port{
			Number: uint16(port.GetNumber()), Name: port.GetName(),
			Protocol: strings.ToUpper(port.GetProtocol()), TargetNumber: uint16(port.GetTargetPort()),
		})
	}
	entry.exportTo = slices.Compact(slices.Sorted(slices.Values(spec.GetExportTo())))
	for i, endpoint := range spec.GetEndpoints() {
		w, skipped := newWorkload(object, model.ItemPath("spec.endpoints", i), endpoint, model.Labels{})
		findings = append(findings, skipped...)
		if w != nil {
			entry.inline = append(entry.inline, w)
		}
	}
	entry.selector = model.NewLabels(spec.GetWorkloadSelector().GetLabels())
	if entry.selects && entry.selector.Empty() {
		warn("spec.workloadSelector", "the selector has no labels", "it selects every pod and WorkloadEntry in the namespace")
	}
	return entry, findings
}

func (e *serviceEntry) needsSidecar() bool {
	return e.resolution == model.Passthrough || e.resolution == model.DynamicDNS
}

func serviceKey(host, namespace string) model.ServiceKey {
	return model.ServiceKey{Host: strings.ToLower(strings.TrimSuffix(host, ".")), Namespace: namespace}
}
