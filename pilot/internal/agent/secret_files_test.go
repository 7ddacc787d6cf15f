package agent

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
)

func TestFileSecretsKeepTheLastGoodVersion(t *testing.T) {
	var log strings.Builder
	cache, path := newSecrets().cache, filepath.Join(t.TempDir(), "ca.pem")
	watch, name := newSecretWatch(cache, slog.New(slog.NewTextHandler(&log, nil))), rootFilePrefix+path
	after := func(content string) string {
		if content != "" {
			must(t, os.WriteFile(path, []byte(content), 0o600))
		}
		watch.refreshAll()
		secret, _ := cache.GetResources()[name].(*tlsv3.Secret)
		return string(secret.GetValidationContext().GetTrustedCa().GetInlineBytes())
	}
	watch.subscribe(sdsStream{}, []string{name}, nil)
	if standIn := after(""); standIn == "" || after("") != standIn || strings.Count(log.String(), "no such file") != 1 {
		t.Errorf("want one lasting stand-in and one warning, got %q and:\n%s", standIn, &log)
	}
	first, second := newFakeCA(t).rootPEM(), newFakeCA(t).rootPEM()
	for _, step := range []struct{ name, content, want string }{
		{"a root", first, first},
		{"text", "not PEM", first},
		{"a cut revocation list", second + "-----BEGIN X509 CRL-----\nAAAA", first},
		{"a root beside a broken one", certificatePEM([]byte("broken")) + second, second},
	} {
		if got := after(step.content); got != step.want {
			t.Errorf("after %s: got %q, want %q", step.name, got, step.want)
		}
	}
	watch.close(sdsStream{})
	if after("") != "" || len(watch.secrets) > 0 {
		t.Error("a secret outlives its subscribers")
	}
}

func TestUnusableSecretFilesAreNamed(t *testing.T) {
	dir := t.TempDir()
	for name, want := range map[string]string{
		rootFilePrefix + dir:                        "want a regular file",
		certFilePrefix + dir:                        "CERT~KEY",
		certFilePrefix + dir + "/a~" + dir + "/key": dir + "/key",
	} {
		_, err := readSecretFiles(name)
		wantError(t, err, want)
	}
	var pairs [2]*tlsv3.TlsCertificate
	for i := range pairs {
		secret, err := untrustedSecret(certFilePrefix)
		must(t, err)
		pairs[i] = secret.GetTlsCertificate()
	}
	mixed := pemFiles{chain: pairs[0].GetCertificateChain().GetInlineBytes(), key: pairs[1].GetPrivateKey().GetInlineBytes()}
	_, err := mixed.secret(certFilePrefix)
	wantError(t, err, "does not match")
	if bytes.Equal(pairs[0].GetPrivateKey().GetInlineBytes(), mixed.key) {
		t.Error("two stand-ins have one key")
	}
}
