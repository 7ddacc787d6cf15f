package bootstrap

import (
	"encoding/json"
	"maps"
)

// content holds the fields of a bootstrap file that New writes.
type content struct {
	Servers []server `json:"xds_servers"`
	Node    node     `json:"node"`
	// gRPC puts a server's listening address in place of the template's %s.
	ServerListenerTemplate string                         `json:"server_listener_resource_name_template"`
	CertificateProviders   map[string]certificateProvider `json:"certificate_providers,omitempty"`
}

type server struct {
	URI          string         `json:"server_uri"`
	ChannelCreds []channelCreds `json:"channel_creds"`
	Features     []string       `json:"server_features"`
}

type channelCreds struct {
	Type string `json:"type"`
}

type certificateProvider struct {
	Plugin string           `json:"plugin_name"`
	Config certificateFiles `json:"config"`
}

// certificateFiles names PEM files that gRPC reads, and reads again at intervals.
type certificateFiles struct {
	Certificate string `json:"certificate_file"`
	PrivateKey  string `json:"private_key_file"`
	Roots       string `json:"ca_certificate_file"`
	// RefreshInterval is a number of seconds, such as "900s".
	RefreshInterval string `json:"refresh_interval"`
}

type node struct {
	ID string `json:"id"`
	// Locality is written even if it is empty, since gRPC for Node.js requires the field.
	Locality Locality `json:"locality"`
	Metadata metadata `json:"metadata"`
}

// metadata describes the workload, under the keys that Istio uses.
type metadata struct {
	Generator string `json:"GENERATOR"`
	Namespace string `json:"NAMESPACE"`
	ClusterID string `json:"CLUSTER_ID"`
	// InstanceIPs is a comma-separated list.
	InstanceIPs string            `json:"INSTANCE_IPS"`
	Labels      map[string]string `json:"LABELS,omitempty"`
	// IgnoresDeletion tells pilotd, which would otherwise empty the routes and endpoints of what is deleted.
	IgnoresDeletion bool `json:"XDS_IGNORE_RESOURCE_DELETION,omitempty"`

	extra map[string]json.RawMessage
}

// MarshalJSON writes the extra keys beside the fields, which win.
func (m metadata) MarshalJSON() ([]byte, error) {
	type fields metadata
	data, err := json.Marshal(fields(m))
	if err != nil || len(m.extra) == 0 {
		return data, err
	}
	all := maps.Clone(m.extra)
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, err
	}
	return json.Marshal(all)
}
