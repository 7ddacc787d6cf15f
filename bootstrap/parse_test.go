package bootstrap

import (
	"bytes"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/xds"
)

const goodServers = `"xds_servers":[{"server_uri":"127.0.0.1:1","channel_creds":[{"type":"insecure"}]}]`

func withField(field string) string { return `{` + goodServers + `,` + field + `}` }

func withCreds(creds string) string {
	return `{"xds_servers":[{"server_uri":"127.0.0.1:1","channel_creds":[` + creds + `]}]}`
}

func withWatcher(config string) string {
	return withField(`"certificate_providers":{"p":{"plugin_name":"file_watcher","config":` + config + `}}`)
}

// verdicts maps a file to a part of its error, or to "" if it is good. It leaves
// out google_default, for which gRPC would look for a cloud's metadata server.
var verdicts = map[string]string{
	`{` + goodServers + `}`:                "",
	"\r\n{" + goodServers + "}\r\n":        "",
	"\xef\xbb\xbf{" + goodServers + "}":    "byte order mark",
	"{\n" + goodServers:                    "invalid JSON on line 2",
	`{` + goodServers + `,}`:               "invalid JSON",
	`{` + goodServers + `}{}`:              "invalid JSON",
	"// note\n{" + goodServers + "}":       "invalid JSON on line 1",
	``:                                     "invalid JSON",
	`{}`:                                   "xds_servers is missing",
	`null`:                                 "xds_servers is missing",
	`[]`:                                   "want a JSON object",
	`{"xds_servers":[]}`:                   "xds_servers is missing",
	`{"xds_servers":{}}`:                   "xds_servers cannot be a JSON object",
	`{"xds_servers":[{}]}`:                 "xds_servers[0].server_uri",
	`{"xds_servers":[{"server_uri":1}]}`:   "server_uri cannot be a JSON number",
	`{"xds_servers":[{"server_uri":"a"}]}`: "channel_creds has no type",
	`{"xds_servers":[{}],` + goodServers + `}`: "given twice",

	withCreds(`{"type":"magic"}`):                                                            "channel_creds has no type",
	withCreds(`{"type":"INSECURE"}`):                                                         "channel_creds has no type",
	withCreds(`{"type":"magic"},{"type":"insecure"}`):                                        "",
	withCreds(`{"type":"insecure"},{"type":"tls","config":1}`):                               "channel_creds[1].config",
	withCreds(`{"type":"tls","config":1},{"type":"insecure"}`):                               "channel_creds[0].config",
	withCreds(`{"type":"tls"}`):                                                              "",
	withCreds(`{"type":"tls","config":{"refresh_interval":"soon"}}`):                         "",
	withCreds(`{"type":"tls","config":{"ca_certificate_file":"r"}}`):                         "",
	withCreds(`{"type":"tls","config":{"certificate_file":"c"}}`):                            "given together",
	withCreds(`{"type":"tls","config":{"ca_certificate_file":"r","refresh_interval":"1h"}}`): "refresh_interval",

	withWatcher(`{"certificate_file":"d/c","private_key_file":"d/k","refresh_interval":"0.5s"}`): "",
	withWatcher(`{"certificate_file":"d/c","private_key_file":"e/k"}`):                           "one folder",
	withWatcher(`{"certificate_file":"c"}`):                                                      "given together",
	withWatcher(`{"private_key_file":"k"}`):                                                      "given together",
	withWatcher(`{"ca_certificate_file":"r"}`):                                                   "",
	withWatcher(`{"ca_certificate_file":7}`):                                                     "config: ca_certificate_file cannot be a JSON number",
	withWatcher(`{"ca_certificate_file":"r","refresh_interval":"15m"}`):                          "refresh_interval",
	withWatcher(`{"ca_certificate_file":"r","refresh_interval":900}`):                            "refresh_interval",
	withWatcher(`{"ca_certificate_file":"r","refresh_interval":null}`):                           "refresh_interval",
	withWatcher(`{"spiffe_trust_bundle_map_file":"m"}`):                                          "want certificate_file",
	withWatcher(`{}`): `certificate_providers["p"].config`,
	withField(`"certificate_providers":{"p":{"plugin_name":"file_watcher"}}`):     "want certificate_file",
	withField(`"certificate_providers":{"p":{"plugin_name":"magic","config":1}}`): "",

	withField(`"future":1`):                                 "",
	withField(`"node":{"id":1}`):                            "node.id",
	withField(`"node":{"locality":"z"}`):                    "node.locality",
	withField(`"node":{"metadata":null}`):                   "",
	withField(`"node":{"metadata":{"a":[1,{"b":null}]}}`):   "",
	withField(`"node":{"metadata":[]}`):                     "node.metadata",
	withField(`"node":{"metadata":{"a":1,"a":2}}`):          "node.metadata",
	withField("\"node\":{\"metadata\":{\"a\":\"\xe9\"}}"):   "node.metadata",
	withField(`"server_listener_resource_name_template":1`): "template cannot be",

	withField(`"authorities":{"a":{}}`):                                                              "",
	withField(`"authorities":{"a":{` + goodServers + `}}`):                                           "",
	withField(`"authorities":{"a":{"xds_servers":[{}]}}`):                                            `authorities["a"].xds_servers[0]`,
	withField(`"authorities":{"a b":{"client_listener_resource_name_template":"xdstp://a%20b/%s"}}`): "",
	withField(`"authorities":{"a":{"client_listener_resource_name_template":"xdstp://b/%s"}}`):       "must start with xdstp://a",
}

// grpcVerdict has grpc-go parse a file. The target's authority is one that no
// file has, so that gRPC gives up after parsing and before it connects.
func grpcVerdict(data []byte) error {
	builder, err := xds.NewXDSResolverWithConfigForTesting(data)
	if err != nil {
		return err
	}
	authority := rand.Text()
	_, err = builder.Build(resolver.Target{URL: url.URL{Scheme: "xds", Host: authority, Path: "/echo"}}, nil, resolver.BuildOptions{})
	if strings.Contains(err.Error(), authority) {
		return nil
	}
	return err
}

func TestGRPCAcceptsWhatNewMakes(t *testing.T) {
	for _, options := range []Options{{}, {CertDir: t.TempDir(), CertRefresh: 1500 * time.Millisecond}} {
		config, err := New(options)
		if err != nil {
			t.Fatal(err)
		}
		if err := grpcVerdict(config); err != nil {
			t.Errorf("%s: %v", config, err)
		}
	}
}

func TestParseAgreesWithGRPC(t *testing.T) {
	for file, want := range verdicts {
		_, err := parse([]byte(file))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
		if theirs := grpcVerdict([]byte(file)); (theirs == nil) != (err == nil) {
			t.Errorf("%q: got %v, but gRPC says %v", file, err, theirs)
		}
	}
}

func TestParseRefusesWhatMakesGRPCPanic(t *testing.T) {
	for _, file := range []string{
		`{"xds_servers":[null]}`,
		withField(`"authorities":{"a":null}`),
		withWatcher(`{"ca_certificate_file":"r","refresh_interval":"-1s"}`),
	} {
		if _, err := parse([]byte(file)); err == nil {
			t.Errorf("%s passed", file)
		}
	}
}

func FuzzParse(f *testing.F) {
	for file := range verdicts {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := parse(data); err != nil {
			return
		}
		// For these credentials, even if spelled with escapes, gRPC reaches out to files or the network.
		for _, word := range []string{"google", "tls", `\`} {
			if bytes.Contains(data, []byte(word)) {
				return
			}
		}
		if err := grpcVerdict(data); err != nil {
			t.Errorf("%q passed, but gRPC says %v", data, err)
		}
	})
}
