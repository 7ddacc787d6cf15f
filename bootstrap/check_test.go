//go:build unix

package bootstrap_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pilotd/pilotd/bootstrap"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// selfSigned returns a certificate that is valid for two hours around now+shift, and its key.
func selfSigned(t *testing.T, shift time.Duration) (cert, key []byte) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(shift - time.Hour), NotAfter: time.Now().Add(shift + time.Hour)}
	cert, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func writeCertificates(t *testing.T, dir string) {
	t.Helper()
	cert, key := selfSigned(t, 0)
	must(t, os.MkdirAll(dir, 0o700))
	for name, data := range map[string][]byte{"cert-chain.pem": cert, "key.pem": key, "root-cert.pem": cert} {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
}

func writeBootstrap(t *testing.T, options bootstrap.Options) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "bootstrap.json")
	config := newConfig(t, options)
	must(t, config.WriteFile(path))
	return path
}

// expectCheck wants a pass if there are no texts, and otherwise an error with the path and all of them.
func expectCheck(t *testing.T, path string, texts ...string) {
	t.Helper()
	err := bootstrap.Check(path)
	if len(texts) == 0 {
		must(t, err)
		return
	}
	for _, text := range append(texts, path) {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}

func TestProviderHasIstiosNames(t *testing.T) {
	for refresh, want := range map[time.Duration]string{0: "900s", 1500 * time.Millisecond: "1.5s"} {
		var config struct {
			Providers json.RawMessage `json:"certificate_providers"`
		}
		must(t, json.Unmarshal(newConfig(t, bootstrap.Options{CertDir: "/certs", CertRefresh: refresh}), &config))
		got, err := json.Marshal(config.Providers)
		must(t, err)
		if want := `{"default":{"plugin_name":"file_watcher","config":{"certificate_file":"/certs/cert-chain.pem",` +
			`"private_key_file":"/certs/key.pem","ca_certificate_file":"/certs/root-cert.pem","refresh_interval":"` + want + `"}}}`; string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if _, err := bootstrap.New(bootstrap.Options{CertDir: "/certs", CertRefresh: -time.Second}); err == nil {
		t.Error("a negative interval was accepted")
	}
}

func TestReadyOnlyAtTheLastStep(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "bootstrap.json")
	data := newConfig(t, bootstrap.Options{CertDir: dir})
	expectCheck(t, path, "no such file")
	must(t, os.WriteFile(path, data[:len(data)/2], 0o600))
	expectCheck(t, path, "invalid JSON")
	must(t, os.WriteFile(path, data, 0o600))
	expectCheck(t, path, "cert-chain.pem", "no such file")
	writeCertificates(t, dir)
	_, otherKey := selfSigned(t, 0)
	must(t, os.WriteFile(filepath.Join(dir, "key.pem"), otherKey, 0o600))
	expectCheck(t, path, "key.pem", "cert-chain.pem", "does not match")
	writeCertificates(t, dir)
	expectCheck(t, path)
	must(t, os.Remove(path))
	expectCheck(t, path, "no such file")

	expectCheck(t, writeBootstrap(t, bootstrap.Options{}))
}

func TestLaterDamageIsNamed(t *testing.T) {
	good, _ := selfSigned(t, 0)
	expired, _ := selfSigned(t, -2*time.Hour)
	future, _ := selfSigned(t, 2*time.Hour)
	broken := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("no")})
	for _, tc := range []struct {
		file string
		data []byte
		want string
	}{
		{"cert-chain.pem", nil, "empty"},
		{"cert-chain.pem", good[:100], "no PEM certificate"},
		{"cert-chain.pem", slices.Concat(good, broken), "malformed"},
		{"cert-chain.pem", expired, "expired at"},
		{"cert-chain.pem", future, "not valid until"},
		{"key.pem", []byte("text"), "PEM data"},
		{"root-cert.pem", []byte("text"), "no PEM certificate"},
		{"root-cert.pem", broken, "malformed"},
		{"root-cert.pem", expired, "expired at"},
		{"root-cert.pem", slices.Concat(expired, broken, good, future), ""},
	} {
		dir := t.TempDir()
		writeCertificates(t, dir)
		path, damaged := writeBootstrap(t, bootstrap.Options{CertDir: dir}), filepath.Join(dir, tc.file)
		expectCheck(t, path)
		must(t, os.WriteFile(damaged, tc.data, 0o600))
		if tc.want == "" {
			expectCheck(t, path)
		} else {
			expectCheck(t, path, damaged, tc.want)
		}
	}
}

func TestEveryNamedFileIsChecked(t *testing.T) {
	dir := t.TempDir()
	names := []string{"control-plane", "first", "second"}
	root := func(i int) string { return filepath.Join(dir, names[i], "root-cert.pem") }
	path := filepath.Join(dir, "bootstrap.json")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `{
		"xds_servers": [{"server_uri": "127.0.0.1:1", "channel_creds": [{"type": "tls", "config": {"ca_certificate_file": %q}}]}],
		"certificate_providers": {
			"a": {"plugin_name": "file_watcher", "config": {"ca_certificate_file": %q}},
			"b": {"plugin_name": "file_watcher", "config": {"ca_certificate_file": %q}}}}`, root(0), root(1), root(2)), 0o600))
	for i, name := range names {
		expectCheck(t, path, root(i))
		writeCertificates(t, filepath.Join(dir, name))
	}
	expectCheck(t, path)
}

func TestPipesAndFoldersAreRefused(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "cert-chain.pem")
	must(t, syscall.Mkfifo(pipe, 0o600))
	expectCheck(t, pipe, "not a regular file")
	expectCheck(t, dir, "not a regular file")
	expectCheck(t, writeBootstrap(t, bootstrap.Options{CertDir: dir}), pipe, "not a regular file")
}

func TestRotationIsNoMismatch(t *testing.T) {
	dir := t.TempDir()
	current, next := filepath.Join(dir, "current"), filepath.Join(dir, "next")
	const rotations = 100
	for i := range rotations {
		writeCertificates(t, filepath.Join(dir, fmt.Sprint(i)))
	}
	must(t, os.Symlink("0", current))
	path := writeBootstrap(t, bootstrap.Options{CertDir: current})

	// Each check is let go together with one rotation, as the kubelet does it.
	for i := 1; i < rotations; i++ {
		var checking sync.WaitGroup
		checking.Go(func() {
			for range 3 {
				if err := bootstrap.Check(path); err != nil {
					t.Error(err)
				}
			}
		})
		must(t, os.Symlink(fmt.Sprint(i), next))
		time.Sleep(time.Duration(i) * 5 * time.Microsecond)
		must(t, os.Rename(next, current))
		must(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint(i-1))))
		checking.Wait()
	}
}
