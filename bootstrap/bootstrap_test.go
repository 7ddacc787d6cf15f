package bootstrap_test

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/bootstrap"
)

func newConfig(t *testing.T, o bootstrap.Options) bootstrap.Config {
	t.Helper()
	config, err := bootstrap.New(o)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestContent(t *testing.T) {
	const rest = `"channel_creds":[{"type":"insecure"}],"server_features":["xds_v3"]}],`
	const template = `"server_listener_resource_name_template":"xds.istio.io/grpc/lds/inbound/%s"}`
	for name, tc := range map[string]struct {
		options bootstrap.Options
		want    string
	}{
		"defaults": {want: `{"xds_servers":[{"server_uri":"127.0.0.1:15010",` + rest +
			`"node":{"id":"sidecar~127.0.0.1~client.default~default.svc.cluster.local","locality":{},` +
			`"metadata":{"GENERATOR":"grpc","NAMESPACE":"default","CLUSTER_ID":"Kubernetes","INSTANCE_IPS":"127.0.0.1"}},` + template},
		"metadata": {
			options: bootstrap.Options{Metadata: map[string]json.RawMessage{"XDS_SNI": []byte("true"), "GENERATOR": []byte(`"other"`)}},
			want: `{"xds_servers":[{"server_uri":"127.0.0.1:15010",` + rest +
				`"node":{"id":"sidecar~127.0.0.1~client.default~default.svc.cluster.local","locality":{},` +
				`"metadata":{"CLUSTER_ID":"Kubernetes","GENERATOR":"grpc","INSTANCE_IPS":"127.0.0.1","NAMESPACE":"default","XDS_SNI":true}},` + template,
		},
		"fallback": {
			options: bootstrap.Options{ServerURI: "a:1", FallbackServerURIs: []string{"b:1"}, IgnoreResourceDeletion: true},
			want: `{"xds_servers":[` +
				`{"server_uri":"a:1","channel_creds":[{"type":"insecure"}],"server_features":["xds_v3","ignore_resource_deletion"]},` +
				`{"server_uri":"b:1","channel_creds":[{"type":"insecure"}],"server_features":["xds_v3","ignore_resource_deletion"]}],` +
				`"node":{"id":"sidecar~127.0.0.1~client.default~default.svc.cluster.local","locality":{},` +
				`"metadata":{"GENERATOR":"grpc","NAMESPACE":"default","CLUSTER_ID":"Kubernetes","INSTANCE_IPS":"127.0.0.1","XDS_IGNORE_RESOURCE_DELETION":true}},` + template,
		},
		"everything": {
			options: bootstrap.Options{
				ServerURI: "unix:///run/xds", Name: "web-1", Namespace: "shop", ClusterID: "east", Domain: "corp",
				IPs:      []netip.Addr{netip.MustParseAddr("fd00::1"), netip.MustParseAddr("10.0.0.1")},
				Labels:   map[string]string{"note": `a "b"`},
				Locality: bootstrap.Locality{Region: "r", Zone: "z", SubZone: "s"},
			},
			want: `{"xds_servers":[{"server_uri":"unix:///run/xds",` + rest +
				`"node":{"id":"sidecar~fd00::1~web-1.shop~shop.svc.corp","locality":{"region":"r","zone":"z","sub_zone":"s"},` +
				`"metadata":{"GENERATOR":"grpc","NAMESPACE":"shop","CLUSTER_ID":"east","INSTANCE_IPS":"fd00::1,10.0.0.1",` +
				`"LABELS":{"note":"a \"b\""}}},` + template,
		},
	} {
		t.Run(name, func(t *testing.T) {
			data := newConfig(t, tc.options)
			var got bytes.Buffer
			if err := json.Compact(&got, data); err != nil {
				t.Fatal(err)
			}
			if got.String() != tc.want {
				t.Errorf("got  %s\nwant %s", &got, tc.want)
			}
		})
	}
}

func TestBadOptions(t *testing.T) {
	for _, tc := range []struct {
		options bootstrap.Options
		want    string
	}{
		{bootstrap.Options{ServerURI: "pilotd"}, "want HOST:PORT"},
		{bootstrap.Options{ServerURI: ":15010"}, "want HOST:PORT"},
		{bootstrap.Options{ServerURI: "fd00::1:15010"}, "[IPv6]:PORT"},
		{bootstrap.Options{ServerURI: "pilotd:70000"}, "1 to 65535"},
		{bootstrap.Options{ServerURI: "http://pilotd:15010"}, "does not dial such URLs"},
		{bootstrap.Options{ServerURI: " pilotd:15010"}, "white space"},
		{bootstrap.Options{FallbackServerURIs: []string{"spare"}}, `fallback server address "spare": want HOST:PORT`},
		{bootstrap.Options{FallbackServerURIs: []string{"127.0.0.1:15010"}}, "named twice"},
		{bootstrap.Options{FallbackServerURIs: []string{"a:1", "b:1", "a:1"}}, "named twice"},
		{bootstrap.Options{Namespace: "a.b"}, `namespace "a.b"`},
		{bootstrap.Options{Name: "a~b"}, `name "a~b"`},
		{bootstrap.Options{Domain: "a b"}, `domain "a b"`},
		{bootstrap.Options{IPs: []netip.Addr{{}}}, "IPv4 or IPv6"},
		{bootstrap.Options{Labels: map[string]string{"": "x"}}, "empty key"},
		{bootstrap.Options{Metadata: map[string]json.RawMessage{"NETWORK": []byte("east")}}, "invalid character"},
	} {
		if _, err := bootstrap.New(tc.options); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("New(%+v) = %v, want an error with %q", tc.options, err, tc.want)
		}
	}
}

func TestWriteFileReplacesWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "bootstrap.json")
	first := newConfig(t, bootstrap.Options{Name: "first"})
	second := newConfig(t, bootstrap.Options{Name: "second"})
	if err := first.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	// The second name stands for a reader that already has the file open.
	held := filepath.Join(t.TempDir(), "held")
	if err := os.Link(path, held); err != nil {
		t.Fatal(err)
	}
	if err := second.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string][]byte{held: first, path: second} {
		if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s holds %s (%v), want %s", file, got, err, want)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o644 {
		t.Errorf("stat = %v, %v; want mode 0644", info, err)
	}
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v (%v), want only the file", entries, err)
	}
}

func TestWriteFileRefusesOtherKinds(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	if err := os.Symlink("elsewhere", link); err != nil {
		t.Fatal(err)
	}
	config := newConfig(t, bootstrap.Options{})
	for _, path := range []string{dir, link} {
		if err := config.WriteFile(path); err == nil || !strings.Contains(err.Error(), "not a regular file") {
			t.Errorf("WriteFile(%s) = %v, want a refusal", path, err)
		}
	}
}
