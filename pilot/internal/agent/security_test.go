package agent

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/bootstrap"
)

func TestWhichAddressesAreUsedAndHow(t *testing.T) {
	type outcome struct {
		server, ca string
		plaintext  bool
	}
	const istiod = "istiod.istio-system.svc:15012"
	for environ, want := range map[string]outcome{
		"":                               {"127.0.0.1:15010", "", true},
		"CA_ADDR=ca:443":                 {"ca:443", "ca:443", false},
		"PROXY_CONFIG={} CA_ADDR=ca:443": {istiod, "ca:443", false},
		`PROXY_CONFIG={"discoveryAddress":"xds:80"}`:                   {"xds:80", "xds:80", false},
		`PROXY_CONFIG={"discoveryAddress":"xds:15010"} CA_ADDR=ca:443`: {"xds:15010", "ca:443", true},
	} {
		var (
			w Workload
			s Security
		)
		must(t, w.Complete(strings.Fields(environ), ""))
		must(t, s.Complete(func(name string) string {
			_, value, _ := strings.Cut(environ, name+"=")
			return value
		}, w.ServerURI))
		if got := (outcome{w.ServerURI, s.CAAddr, s.Plaintext}); got != want {
			t.Errorf("%s: got %+v, want %+v", environ, got, want)
		}
	}
}

func TestRefreshFollowsTheLifeThatWasGranted(t *testing.T) {
	file := bootstrapFile{
		path: filepath.Join(t.TempDir(), "bootstrap.json"), log: slog.New(slog.DiscardHandler),
		workload: Workload{Options: bootstrap.Options{CertDir: t.TempDir(), CertRefresh: refreshInterval(24 * time.Hour)}},
	}
	must(t, file.write())
	for _, step := range []struct {
		life time.Duration
		want string
	}{{time.Hour, `"60s"`}, {5 * time.Second, `"0.5s"`}, {time.Hour, `"0.5s"`}} {
		must(t, file.keepUpWith(step.life))
		data, err := os.ReadFile(file.path)
		must(t, err)
		if !strings.Contains(string(data), step.want) {
			t.Errorf("after a life of %v, want %s in:\n%s", step.life, step.want, data)
		}
	}
}

func TestAKeyInTmpStaysPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tmp")
	must(t, os.Mkdir(dir, 0))
	must(t, os.Chmod(dir, fs.ModePerm|fs.ModeSticky))
	if got, err := (Security{inPod: true}).audience(dir); got != 0o700 || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}
