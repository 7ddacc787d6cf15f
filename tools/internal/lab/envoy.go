package lab

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	"google.golang.org/protobuf/encoding/protojson"
)

// Envoy is a real Envoy process with one listener.
type Envoy struct {
	// Addr is the listener's address.
	Addr string

	t     T
	admin string
	proc  process
}

// StartEnvoy starts an Envoy, and waits until it has its first config and takes requests.
func StartEnvoy(t T, bootstrap *bootstrapv3.Bootstrap) *Envoy {
	t.Helper()
	// Not FindTool, whose advice is for the tools of "make test".
	program, err := exec.LookPath(InModule("out/tools/bin/envoy"))
	if err != nil {
		t.Fatalf(`Envoy is missing: %v; "make test-interop" or tools/install-envoy.sh installs it`, err)
	}
	e := &Envoy{Addr: NewAddr(), admin: NewAddr(), t: t}
	bootstrap.Admin.Address = envoyAddress(netip.MustParseAddrPort(e.admin))
	bootstrap.StaticResources.Listeners[0].Address = envoyAddress(netip.MustParseAddrPort(e.Addr))
	text, err := protojson.Marshal(bootstrap)
	Must(t, err)
	file := filepath.Join(t.TempDir(), "envoy.json")
	Must(t, os.WriteFile(file, text, 0o600))

	// With one worker, one balancer sees every request.
	e.proc = process{name: program, args: []string{"--config-path", file, "--concurrency", "1", "--disable-hot-restart", "--log-level", "warn"}}
	e.proc.endWith(t)
	Must(t, e.proc.start())
	Must(t, e.proc.await(func() error { return httpOK("http://" + e.admin + "/ready") }))
	return e
}

// Get fetches a path from the admin port.
func (e *Envoy) Get(path string) string {
	e.t.Helper()
	_, body, err := httpGet("http://" + e.admin + path)
	Must(e.t, err)
	return body
}

// Stat sums the counters and gauges whose names match a regular expression. There must be one at least.
func (e *Envoy) Stat(pattern string) (sum int) {
	e.t.Helper()
	var page struct{ Stats []struct{ Value int } }
	Must(e.t, json.Unmarshal([]byte(e.Get("/stats?format=json&filter="+url.QueryEscape(pattern))), &page))
	if len(page.Stats) == 0 {
		e.t.Fatalf("Envoy has no statistic that matches %s", pattern)
	}
	for _, stat := range page.Stats {
		sum += stat.Value
	}
	return sum
}

// Log returns all that Envoy has printed.
func (e *Envoy) Log() string { return e.proc.log.String() }
