package serviceentry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

const skippedEndpoint = "the endpoint is skipped"

// workload is a WorkloadEntry, an endpoint within a ServiceEntry, or a pod. It is immutable.
type workload struct {
	*model.Workload
	cluster string
	address model.Address
	health  model.Health
	// An entry has ports, and a pod containerPorts.
	ports          map[string]uint32
	containerPorts model.List[model.ContainerPort]
	// origin and addressField say where the address is written. A pod has neither.
	origin       *config.Object
	addressField string
}

// port returns the workload's own number for a named port, or 0.
func (w *workload) port(name string) uint16 {
	for port := range w.containerPorts.All() {
		if port.Name == name {
			return port.Number
		}
	}
	return uint16(w.ports[name])
}

// newWorkload converts the spec at path in object; overrides wins over the
// spec's labels. It returns nil and a finding if no client could dial the address.
func newWorkload(object *config.Object, path string, spec *networking.WorkloadEntry, overrides model.Labels) (*workload, []model.Finding) {
	address, err := parseAddress(spec.GetAddress())
	if err != nil {
		return nil, []model.Finding{object.Finding(model.Warning, path+".address", err.Error(), skippedEndpoint)}
	}
	labels := map[string]string{}
	maps.Copy(labels, spec.GetLabels())
	maps.Insert(labels, overrides.All())
	w := &workload{
		Workload: &model.Workload{
			Name:           object.Ref.Name,
			Labels:         model.NewLabels(labels),
			ServiceAccount: spec.GetServiceAccount(),
			Locality:       model.ParseLocality(cmp.Or(spec.GetLocality(), model.LabelledLocality(model.NewLabels(labels)))),
			Network:        cmp.Or(spec.GetNetwork(), labels[model.NetworkLabel]),
			Weight:         spec.GetWeight(),
		},
		cluster: object.Ref.Cluster, address: address, ports: spec.GetPorts(),
		origin: object, addressField: path + ".address",
	}
	if object.Unhealthy {
		w.health = model.Unready
	}
	return w, nil
}

// parseAddress takes an address that has passed validation.
func parseAddress(text string) (model.Address, error) {
	ip, err := netip.ParseAddr(text)
	switch {
	case text == "":
		return model.Address{}, errors.New("there is no address, and pilotd does not route through network gateways in its place")
	case strings.HasPrefix(text, istio.UnixPrefix):
		return model.Address{}, fmt.Errorf("%q is a Unix socket, which pilotd does not serve", text)
	case err != nil:
		// A trailing dot stays: it keeps the client's resolver from trying its search domains.
		return model.Address{Hostname: strings.ToLower(text)}, nil
	case model.Dialable(ip):
		return model.Address{IP: ip.Unmap()}, nil
	default:
		return model.Address{}, fmt.Errorf("%q is not an address that a client can dial", text)
	}
}
