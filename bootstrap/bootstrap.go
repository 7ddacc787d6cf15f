// Package bootstrap makes and checks the file that tells a gRPC library where its xDS
// control plane is and who the workload is. gRPC reads the file named by the
// environment variable GRPC_XDS_BOOTSTRAP.
package bootstrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// Config is the content of a bootstrap file.
type Config struct {
	Servers []Server `json:"xds_servers"`
	Node    Node     `json:"node"`
	// ServerListenerTemplate names the listener that an xDS-enabled gRPC server
	// asks for; gRPC puts the listening address in place of %s.
	ServerListenerTemplate string `json:"server_listener_resource_name_template,omitempty"`
	// CertificateProviders holds sources of certificates, under the names by
	// which the control plane refers to them.
	CertificateProviders map[string]CertificateProvider `json:"certificate_providers,omitempty"`
}

// CertificateProvider is a source of certificates. Its plugin is "file_watcher".
type CertificateProvider struct {
	Plugin string           `json:"plugin_name"`
	Config CertificateFiles `json:"config"`
}

// CertificateFiles names PEM files that gRPC reads, and reads again at intervals.
type CertificateFiles struct {
	Certificate string `json:"certificate_file,omitempty"`
	PrivateKey  string `json:"private_key_file,omitempty"`
	Roots       string `json:"ca_certificate_file,omitempty"`
	// RefreshInterval is a number of seconds, such as "900s".
	RefreshInterval string `json:"refresh_interval,omitempty"`
}

// Server is a control plane and the way to reach it.
type Server struct {
	URI          string         `json:"server_uri"`
	ChannelCreds []ChannelCreds `json:"channel_creds"`
	Features     []string       `json:"server_features,omitempty"`
}

// ChannelCreds names a kind of transport security, such as "insecure".
type ChannelCreds struct {
	Type string `json:"type"`
}

// Node is how the workload introduces itself to the control plane.
type Node struct {
	ID string `json:"id"`
	// Locality is written even if it is empty, since gRPC for Node.js requires the field.
	Locality Locality `json:"locality"`
	Metadata Metadata `json:"metadata,omitzero"`
}

// Locality is where the workload runs.
type Locality struct {
	Region  string `json:"region,omitempty"`
	Zone    string `json:"zone,omitempty"`
	SubZone string `json:"sub_zone,omitempty"`
}

// Metadata describes the workload, under the keys that Istio uses.
type Metadata struct {
	Generator string `json:"GENERATOR,omitempty"`
	Namespace string `json:"NAMESPACE,omitempty"`
	ClusterID string `json:"CLUSTER_ID,omitempty"`
	// InstanceIPs is a comma-separated list.
	InstanceIPs string            `json:"INSTANCE_IPS,omitempty"`
	Labels      map[string]string `json:"LABELS,omitempty"`
	// Extra holds further keys to write. The fields above win over it.
	Extra map[string]json.RawMessage `json:"-"`
}

// MarshalJSON writes the keys of Extra beside the others.
func (m Metadata) MarshalJSON() ([]byte, error) {
	type fields Metadata
	data, err := json.Marshal(fields(m))
	if err != nil || len(m.Extra) == 0 {
		return data, err
	}
	all := maps.Clone(m.Extra)
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, err
	}
	return json.Marshal(all)
}

// Marshal returns the file's content: indented JSON that ends in a newline.
func (c *Config) Marshal() ([]byte, error) {
	data, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode bootstrap: %w", err)
	}
	return append(data, '\n'), nil
}

// WriteFile replaces the file at path, making its folder if need be. A reader
// sees the old content or the new, never a part. The mode is 0644 whatever the
// umask, because the workload often runs as another user.
func (c *Config) WriteFile(path string) error {
	data, err := c.Marshal()
	if err != nil {
		return err
	}
	if err := replaceFile(path, data); err != nil {
		return fmt.Errorf("write bootstrap file %s: %w", path, err)
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	// Renaming would destroy a device, a pipe or a link such as /dev/stdout.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it exists and is not a regular file")
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	tmp, err := os.CreateTemp(dir, ".bootstrap-*")
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	const mode fs.FileMode = 0o644
	_, err = tmp.Write(data)
	if err := errors.Join(err, tmp.Chmod(mode), tmp.Sync(), tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), path)
}
