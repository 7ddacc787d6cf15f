package bootstrap

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
)

const fileWatcher = "file_watcher"

// document has every field that grpc-go reads, since a wrong type in any makes it
// refuse the file. The type content has only those that New writes.
type document struct {
	Servers   serverList `json:"xds_servers"`
	Providers map[string]struct {
		Plugin string          `json:"plugin_name"`
		Config json.RawMessage `json:"config"`
	} `json:"certificate_providers"`
	ServerTemplate string `json:"server_listener_resource_name_template"`
	ClientTemplate string `json:"client_default_listener_resource_name_template"`
	Authorities    map[string]*struct {
		Template string     `json:"client_listener_resource_name_template"`
		Servers  serverList `json:"xds_servers"`
	} `json:"authorities"`
	Node struct {
		ID       string       `json:"id"`
		Cluster  string       `json:"cluster"`
		Locality Locality     `json:"locality"`
		Metadata nodeMetadata `json:"metadata"`
	} `json:"node"`
}

type nodeMetadata struct{}

func (*nodeMetadata) UnmarshalJSON(data []byte) error {
	if err := protojson.Unmarshal(data, new(structpb.Struct)); err != nil && string(data) != "null" {
		return fmt.Errorf("node.metadata: want an object with distinct keys: %w", err)
	}
	return nil
}

type serverList []*serverEntry

// UnmarshalJSON refuses a repeat, since gRPC fails on a bad list even if a later one replaces it.
func (l *serverList) UnmarshalJSON(data []byte) error {
	if *l != nil {
		return errors.New("xds_servers is given twice")
	}
	var servers []*serverEntry
	err := json.Unmarshal(data, &servers)
	*l = append(serverList{}, servers...)
	return err
}

type serverEntry struct {
	URI          string       `json:"server_uri"`
	ChannelCreds []credsEntry `json:"channel_creds"`
	CallCreds    []credsEntry `json:"call_creds"`
	Features     []string     `json:"server_features"`
}

type credsEntry struct {
	Type   string          `json:"type"`
	Config json.RawMessage `json:"config"`
}

// credential is a set of files, and the field of the bootstrap that names them.
type credential struct {
	field string
	files certificateFiles
}

// parse applies grpc-go's rules to a bootstrap file, and returns the files that gRPC would load.
func parse(data []byte) ([]credential, error) {
	var doc document
	if err := decode(data, &doc); err != nil {
		return nil, err
	}
	if len(doc.Servers) == 0 {
		return nil, errors.New("xds_servers is missing or empty")
	}
	credentials, err := parseServers("xds_servers", doc.Servers)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Authorities)) {
		field, authority := fmt.Sprintf("authorities[%q]", name), doc.Authorities[name]
		if authority == nil {
			return nil, fmt.Errorf("%s is null", field)
		}
		prefix := "xdstp://" + url.PathEscape(name)
		if authority.Template != "" && !strings.HasPrefix(authority.Template, prefix) {
			return nil, fmt.Errorf("%s.client_listener_resource_name_template must start with %s", field, prefix)
		}
		more, err := parseServers(field+".xds_servers", authority.Servers)
		if err != nil {
			return nil, err
		}
		credentials = append(credentials, more...)
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Providers)) {
		// gRPC passes over a plugin that it does not know.
		if provider := doc.Providers[name]; provider.Plugin == fileWatcher {
			field := fmt.Sprintf("certificate_providers[%q]", name)
			files, err := parseFileWatcher(provider.Config)
			if err != nil {
				return nil, fmt.Errorf("%s.config: %w", field, err)
			}
			credentials = append(credentials, credential{field, files})
		}
	}
	return credentials, nil
}

func parseServers(list string, servers []*serverEntry) (credentials []credential, err error) {
	for i, server := range servers {
		field := fmt.Sprintf("%s[%d]", list, i)
		if server == nil || server.URI == "" {
			return nil, fmt.Errorf("%s.server_uri is missing or empty", field)
		}
		used := slices.IndexFunc(server.ChannelCreds, knownCreds)
		if used < 0 {
			return nil, fmt.Errorf("%s.channel_creds has no type that gRPC knows: insecure, tls or google_default", field)
		}
		// gRPC builds every entry that it knows, though it connects with only the first.
		for j, creds := range server.ChannelCreds {
			if creds.Type != "tls" {
				continue
			}
			field := fmt.Sprintf("%s.channel_creds[%d]", field, j)
			files, err := parseTLS(creds.Config)
			if err != nil {
				return nil, fmt.Errorf("%s.config: %w", field, err)
			}
			if j == used {
				credentials = append(credentials, credential{field, files})
			}
		}
	}
	return credentials, nil
}

func knownCreds(c credsEntry) bool {
	return c.Type == "insecure" || c.Type == "tls" || c.Type == "google_default"
}

// watcherConfig is the config of a file_watcher, and of tls channel credentials.
type watcherConfig struct {
	certificateFiles
	// Refresh hides the typed field, because gRPC does not always look at it.
	Refresh json.RawMessage `json:"refresh_interval"`
	// BundleMap is ignored by grpc-go unless an experiment is turned on.
	BundleMap string `json:"spiffe_trust_bundle_map_file"`
}

// parseTLS allows a config with no files, which means the system's roots.
func parseTLS(data json.RawMessage) (certificateFiles, error) {
	var config watcherConfig
	if data == nil {
		return certificateFiles{}, nil
	}
	if err := decode(data, &config); err != nil || config.certificateFiles == (certificateFiles{}) {
		return certificateFiles{}, err
	}
	return config.certificateFiles, config.validate()
}

func parseFileWatcher(data json.RawMessage) (certificateFiles, error) {
	var config watcherConfig
	if data != nil {
		if err := decode(data, &config); err != nil {
			return certificateFiles{}, err
		}
	}
	return config.certificateFiles, config.validate()
}

func (c watcherConfig) validate() error {
	switch {
	case c.certificateFiles == certificateFiles{}:
		return errors.New("want certificate_file and private_key_file, or ca_certificate_file, or all three")
	case (c.Certificate == "") != (c.PrivateKey == ""):
		return errors.New("certificate_file and private_key_file must be given together")
	case filepath.Dir(c.Certificate) != filepath.Dir(c.PrivateKey):
		return errors.New("certificate_file and private_key_file must be in one folder")
	case c.Refresh == nil:
		return nil
	}
	// grpc-go parses a negative interval, and panics when it comes to use it.
	var interval durationpb.Duration
	if protojson.Unmarshal(c.Refresh, &interval) != nil || interval.AsDuration() < 0 {
		return errors.New(`refresh_interval must be a number of seconds, such as "900s"`)
	}
	return nil
}

// decode is json.Unmarshal with errors for people who know the file and not this code.
func decode[T document | watcherConfig](data []byte, into *T) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(data, []byte(mark)) {
			return errors.New("it starts with a byte order mark, which gRPC refuses; save it as UTF-8 without one")
		}
	}
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("invalid JSON on line %d: %w", line, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("want a JSON object, not a JSON %s", wrong.Value)
		}
		return fmt.Errorf("%s cannot be a JSON %s", strings.TrimPrefix(wrong.Field, "certificateFiles."), wrong.Value)
	}
	return err
}
