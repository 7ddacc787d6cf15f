package istio

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// UnixPrefix starts the address of a workload that listens on a Unix socket.
const UnixPrefix = "unix://"

// Limits on what ServiceEntries expand to. Each host is a service of its own, with each endpoint once for each port.
const (
	maxEntryHostPorts = 20_000
	maxEntryEndpoints = 250_000
	maxFileHosts      = 30_000
	maxFileEndpoints  = 1_000_000
)

func validateServiceEntry(r *Report, spec *networking.ServiceEntry) {
	if len(spec.GetHosts()) == 0 {
		r.Refuse("spec.hosts", "at least one host is needed")
	}
	for i, host := range spec.GetHosts() {
		if rest, wild := strings.CutPrefix(host, "*"); !isHostname(host) && (!wild || rest == "" || !isHostname("x"+rest)) {
			r.refuseHost(model.ItemPath("spec.hosts", i), host, "%.80q is not a DNS name")
		}
	}
	for i, address := range spec.GetAddresses() {
		if _, err := netip.ParsePrefix(address); err != nil && !isIP(address) {
			r.Refuse(model.ItemPath("spec.addresses", i), "%.80q is neither an IP address nor a CIDR block", address)
		}
	}
	validateExportTo(r, "spec.exportTo", spec.GetExportTo())
	validateSelector(r, "spec.workloadSelector.labels", spec.GetWorkloadSelector().GetLabels())
	validateEndpoints(r, spec, validateServicePorts(r, spec.GetPorts()))
	if hosts, ports := len(spec.GetHosts()), len(spec.GetPorts()); hosts*ports > maxEntryHostPorts {
		r.CannotServe("spec.hosts", "%d hosts times %d ports is more than %d", hosts, ports, maxEntryHostPorts)
	} else if expandedEndpoints(spec) > maxEntryEndpoints {
		r.CannotServe("spec.endpoints", "%d hosts times %d ports times %d endpoints is more than %d", hosts, ports, len(spec.GetEndpoints()), maxEntryEndpoints)
	}
}

func expandedEndpoints(spec *networking.ServiceEntry) int {
	return len(spec.GetHosts()) * len(spec.GetPorts()) * max(1, len(spec.GetEndpoints()))
}

// validateServicePorts returns the names of the ports.
func validateServicePorts(r *Report, ports []*networking.ServicePort) map[string]bool {
	names, numbers := map[string]bool{}, map[uint32]bool{}
	for i, port := range ports {
		path := model.ItemPath("spec.ports", i)
		validatePort(r, path+".number", port.GetNumber())
		if port.GetTargetPort() != 0 {
			validatePort(r, path+".targetPort", port.GetTargetPort())
		}
		if numbers[port.GetNumber()] {
			r.Refuse(path+".number", "port %d is listed twice", port.GetNumber())
		}
		if port.GetName() != "" && names[port.GetName()] {
			r.Refuse(path+".name", "two ports are named %.60q", port.GetName())
		}
		if protocol := port.GetProtocol(); protocol != "" && !slices.Contains(model.Protocols, strings.ToUpper(protocol)) {
			r.Refuse(path+".protocol", "unknown protocol %.60q%s", protocol, suggest.Hint(protocol, model.Protocols))
		}
		names[port.GetName()], numbers[port.GetNumber()] = true, true
	}
	return names
}

func validateEndpoints(r *Report, spec *networking.ServiceEntry, portNames map[string]bool) {
	switch count, resolution := len(spec.GetEndpoints()), spec.GetResolution(); {
	case count == 0:
	case spec.GetWorkloadSelector() != nil:
		r.Refuse("spec.workloadSelector", "it cannot be set together with endpoints")
	case resolution == networking.ServiceEntry_NONE || resolution == networking.ServiceEntry_DYNAMIC_DNS:
		r.Refuse("spec.resolution", "endpoints need resolution STATIC, DNS or DNS_ROUND_ROBIN, not %s", resolution)
	case resolution == networking.ServiceEntry_DNS_ROUND_ROBIN && count > 1:
		r.Refuse("spec.endpoints", "resolution DNS_ROUND_ROBIN takes one endpoint at most, not %d", count)
	}
	known := slices.Sorted(maps.Keys(portNames))
	for i, endpoint := range spec.GetEndpoints() {
		path := model.ItemPath("spec.endpoints", i)
		validateWorkload(r, path, endpoint)
		for _, name := range slices.Sorted(maps.Keys(endpoint.GetPorts())) {
			if !portNames[name] && r.Errors < MaxFindings {
				r.Refuse(model.ChildPath(path+".ports", name), "spec.ports has no port of this name%s", suggest.Hint(name, known))
			}
		}
	}
}

func validateWorkload(r *Report, path string, spec *networking.WorkloadEntry) {
	switch address := spec.GetAddress(); {
	case address == "" && spec.GetNetwork() == "":
		r.Refuse(path+".address", "it is missing")
	case address == "", isIP(address), isHostname(address), strings.HasPrefix(address, UnixPrefix):
	default:
		r.refuseHost(path+".address", address, "%.80q is neither an IP address nor a DNS name (write it without a port or brackets)")
	}
	for _, name := range slices.Sorted(maps.Keys(spec.GetPorts())) {
		validatePort(r, model.ChildPath(path+".ports", name), spec.GetPorts()[name])
	}
	ValidateLabels(r, path+".labels", spec.GetLabels())
}

func isIP(address string) bool {
	_, err := netip.ParseAddr(address)
	return err == nil
}

// EntryBudget counts what the ServiceEntries of one file expand to.
type EntryBudget struct {
	hosts, endpoints int
}

// Spend refuses a ServiceEntry that takes its file past the limit.
func (b *EntryBudget) Spend(r *Report, object proto.Message) {
	spec, isEntry := object.(*networking.ServiceEntry)
	switch count := b.endpoints + expandedEndpoints(spec); {
	case !isEntry || r.Errors > 0:
	case count > maxFileEndpoints:
		r.CannotServe("spec", "with the file's earlier ServiceEntries, hosts times ports times endpoints is more than %d", maxFileEndpoints)
	case b.hosts+len(spec.GetHosts()) > maxFileHosts:
		r.CannotServe("spec.hosts", "with the file's earlier ServiceEntries, there are more than %d hosts", maxFileHosts)
	default:
		b.hosts, b.endpoints = b.hosts+len(spec.GetHosts()), count
	}
}
