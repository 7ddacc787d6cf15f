package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// awaitCheck waits until a named check passes, if cause is empty, or else fails with that cause.
func awaitCheck(t *testing.T, pilot *lab.Pilot, name, cause string) {
	t.Helper()
	want := http.StatusServiceUnavailable
	if cause == "" {
		want = http.StatusOK
	}
	lab.Eventually(t, func() error {
		if status, body := pilot.Get("/readyz/" + name); status != want || !strings.Contains(body, cause) {
			return fmt.Errorf("/readyz/%s = %d %q, want %d %q", name, status, body, want, cause)
		}
		return nil
	})
}

// probeMismatch runs `pilotd probe`, and wants a pass if cause is empty, or else status 1 and that cause.
func probeMismatch(t *testing.T, cause string, args ...string) error {
	t.Helper()
	want := 1
	if cause == "" {
		want = 0
	}
	if result := lab.RunPilotd(t, append([]string{"probe"}, args...)...); result.ExitCode != want || !strings.Contains(result.Stderr, cause) {
		return fmt.Errorf("pilotd probe %q: want status %d and %q, got %+v", args, want, cause, result)
	}
	return nil
}

func TestProbeCommand(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "bootstrap.json")
	lab.Must(t, probeMismatch(t, file+": no such file", "bootstrap", file))
	lab.RunPilotd(t, "bootstrap", "-o", file)
	lab.Must(t, probeMismatch(t, "", "bootstrap", file))
	lab.Must(t, os.WriteFile(file, []byte("{}"), 0o600))
	lab.Must(t, probeMismatch(t, "xds_servers", "bootstrap", file))

	// A mistyped probe must not pass.
	lab.Must(t, probeMismatch(t, "name a check"))
	lab.Must(t, probeMismatch(t, "boostrap", "boostrap", file))
	lab.Must(t, probeMismatch(t, "not a URL", "etcd", "http://127.0.0.1"))
	lab.Must(t, probeMismatch(t, "--timeout", "bootstrap", file, "--timeout=0"))
}

func TestProbesThroughAnAPIOutage(t *testing.T) {
	t.Parallel()
	pilot, relay := pilotBehindRelay(t, lab.NewNamespace(t))
	awaitCheck(t, pilot, "kubernetes", "")
	pilot.ExpectBody("/readyz?verbose", "[+]kubernetes ok", "[+]shutdown ok", "[+]sync ok")
	expectStatus(t, pilot, "/readyz/etcd", http.StatusNotFound)

	relay.Cut()
	awaitCheck(t, pilot, "kubernetes", relay.Addr)
	expectStatus(t, pilot, "/readyz", http.StatusServiceUnavailable)
	for _, path := range []string{"/livez", "/ready", "/readyz?exclude=kubernetes"} {
		expectStatus(t, pilot, path, http.StatusOK)
	}
	relay.Restore()
	awaitCheck(t, pilot, "kubernetes", "")
}
