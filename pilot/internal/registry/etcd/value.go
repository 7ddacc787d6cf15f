package etcd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ignoredField is a part of Metadata that has one of pilotd's names, but another type.
type ignoredField struct{ name, want string }

// parseValue reads the JSON of etcd's naming/endpoints package, or a bare
// host:port. The endpoint's ServicePort is left to the caller.
func parseValue(value []byte) (model.Endpoint, []ignoredField, error) {
	var update struct {
		Op       int
		Addr     string
		Metadata json.RawMessage
	}
	value = bytes.TrimSpace(value)
	if !bytes.HasPrefix(value, []byte("{")) {
		update.Addr = string(value)
	} else if err := json.Unmarshal(value, &update); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return model.Endpoint{}, nil, fmt.Errorf("%s cannot be a JSON %.80s", mismatch.Field, mismatch.Value)
		}
		return model.Endpoint{}, nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	if update.Op != 0 {
		return model.Endpoint{}, nil, fmt.Errorf("only Op 0 adds an endpoint, and this is Op %d", update.Op)
	}
	ip, port, err := parseAddr(update.Addr)
	if err != nil {
		return model.Endpoint{}, nil, err
	}
	workload, ignored := parseMetadata(update.Metadata)
	return model.Endpoint{Address: model.Address{IP: ip}, Port: port, Workload: workload}, ignored, nil
}

func parseAddr(text string) (netip.Addr, uint16, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil || host == "" {
		return netip.Addr{}, 0, fmt.Errorf("the address %.80q is not IP:PORT", text)
	}
	port, err := parsePort(portText)
	if err != nil {
		return netip.Addr{}, 0, err
	}
	// Any other name could mean something else to each replica and each client.
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	ip, err := netip.ParseAddr(host)
	switch {
	case err != nil:
		return netip.Addr{}, 0, fmt.Errorf("%.80q is not an IP address, and pilotd resolves no name but localhost", host)
	case !model.Dialable(ip):
		return netip.Addr{}, 0, fmt.Errorf("%.80q is not an address that a client can dial", host)
	}
	return ip.Unmap(), port, nil
}

// parseMetadata takes what it knows from an object. All else is the application's own.
func parseMetadata(raw json.RawMessage) (*model.Workload, []ignoredField) {
	var fields struct{ Labels, Locality, Weight, Network, ServiceAccount json.RawMessage }
	if raw == nil || json.Unmarshal(raw, &fields) != nil {
		return &model.Workload{}, nil
	}
	var ignored []ignoredField
	return &model.Workload{
		Labels:         model.NewLabels(field[map[string]string](fields.Labels, "labels", "an object of strings", &ignored)),
		Locality:       model.ParseLocality(field[string](fields.Locality, "locality", "a string such as region/zone", &ignored)),
		Weight:         uint32(field[weight](fields.Weight, "weight", "a whole number from 0 to 4294967295", &ignored)),
		Network:        field[string](fields.Network, "network", "a string", &ignored),
		ServiceAccount: field[string](fields.ServiceAccount, "serviceAccount", "a string", &ignored),
	}, ignored
}

func field[T any](raw json.RawMessage, name, want string, ignored *[]ignoredField) T {
	var value, zero T
	if raw != nil && json.Unmarshal(raw, &value) != nil {
		*ignored = append(*ignored, ignoredField{name, want})
		return zero
	}
	return value
}

// weight may be in quotes, since many applications keep their metadata in a map of strings.
type weight uint32

func (w *weight) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	number, err := strconv.ParseUint(strings.Trim(string(data), `"`), 10, 32)
	*w = weight(number)
	return err
}
