package serviceentry

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

var resolutions = map[networking.ServiceEntry_Resolution]model.Resolution{
	networking.ServiceEntry_STATIC:          model.Static,
	networking.ServiceEntry_DNS:             model.DNS,
	networking.ServiceEntry_DNS_ROUND_ROBIN: model.DNSRoundRobin,
}

// serviceEntry is the part of a ServiceEntry that can be served. It is immutable.
type serviceEntry struct {
	*config.Object
	services   []model.ServiceKey
	ports      []model.Port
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
	var supported bool
	entry.resolution, supported = resolutions[spec.GetResolution()]
	if !supported {
		warn("spec.resolution", fmt.Sprintf("resolution %s needs a proxy that intercepts traffic (use STATIC or DNS)", spec.GetResolution()),
			"the entry is not served")
		return entry, findings
	}
	if len(spec.GetPorts()) == 0 {
		warn("spec.ports", "there is no port to dial", "the entry is not served")
		return entry, findings
	}
	for i, host := range spec.GetHosts() {
		if strings.HasPrefix(host, "*") {
			warn(model.ItemPath("spec.hosts", i), fmt.Sprintf("%q is a wildcard", host), "this host is not served")
		} else {
			entry.services = append(entry.services, serviceKey(host, object.Ref.Namespace))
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
	entry.selects = spec.GetWorkloadSelector() != nil
	entry.selector = model.NewLabels(spec.GetWorkloadSelector().GetLabels())
	entry.resolvesHost = entry.resolution != model.Static && !entry.selects && len(spec.GetEndpoints()) == 0
	if entry.selects && entry.selector.Empty() {
		warn("spec.workloadSelector", "the selector has no labels", "it selects every pod and WorkloadEntry in the namespace")
	}
	return entry, findings
}

func serviceKey(host, namespace string) model.ServiceKey {
	return model.ServiceKey{Host: strings.ToLower(strings.TrimSuffix(host, ".")), Namespace: namespace}
}
