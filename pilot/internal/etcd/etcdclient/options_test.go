package etcdclient

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"
)

func save(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestConfig(t *testing.T) {
	t.Setenv(PasswordEnv, "")
	dir, one := t.TempDir(), []string{"localhost:1"}
	text, empty := save(t, filepath.Join(dir, "text"), []byte(" secret \r\n")), save(t, filepath.Join(dir, "empty"), nil)
	for want, options := range map[string]Options{
		`[http://localhost:1 http://[::1]:2] ""`: {Endpoints: []string{"localhost:1", " http://[::1]:2/"}},
		`[http://localhost:1] " secret "`:        {Endpoints: one, User: "u", PasswordFile: text},
		"no URL":                                 {},
		`"localhost" is not a URL`:               {Endpoints: []string{"localhost"}},
		`"ftp://localhost:1" is not a URL`:       {Endpoints: []string{"ftp://localhost:1"}},
		"must not hold a user":                   {Endpoints: []string{"http://u:p@localhost:1"}},
		"cannot be mixed":                        {Endpoints: []string{"http://localhost:1", "https://localhost:2"}},
		"is plaintext":                           {Endpoints: []string{"http://localhost:1"}, CAFile: text},
		"holds no PEM certificate":               {Endpoints: one, CAFile: text},
		"must be given together":                 {Endpoints: one, CertFile: text},
		"--etcdCertFile " + text:                 {Endpoints: one, CertFile: text, KeyFile: text},
		"needs --etcdUser":                       {Endpoints: one, PasswordFile: text},
		"needs a password":                       {Endpoints: one, User: "u"},
		"takes only a name":                      {Endpoints: one, User: "u:p"},
		empty + " is empty":                      {Endpoints: one, User: "u", PasswordFile: empty},
	} {
		config, err := options.Config()
		if got := fmt.Sprintf("%v %q %v", config.Endpoints, config.Password, err); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s, want %s", options, got, want)
		}
	}
	t.Setenv(PasswordEnv, "from env")
	if config, err := (Options{Endpoints: one, User: "u"}).Config(); config.Password != "from env" {
		t.Errorf("got %q, %v", config.Password, err)
	}
}

func TestClientCertificateRotates(t *testing.T) {
	dir := t.TempDir()
	options := Options{Endpoints: []string{"localhost:1"}, CertFile: filepath.Join(dir, "crt"), KeyFile: filepath.Join(dir, "key")}
	rotateCert := func() (rotateKey func()) {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("client", nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		save(t, options.CertFile, certPEM)
		return func() { save(t, options.KeyFile, keyPEM) }
	}
	rotateCert()()
	config, err := options.Config()
	if err != nil {
		t.Fatal(err)
	}
	presented := func() []byte {
		pair, err := config.TLS.GetClientCertificate(nil)
		if err != nil {
			t.Fatal(err)
		}
		return pair.Certificate[0]
	}
	first, rotateKey := presented(), rotateCert()
	if !bytes.Equal(presented(), first) {
		t.Error("halfway through, the last good pair must stay")
	}
	rotateKey()
	if bytes.Equal(presented(), first) {
		t.Error("the new pair is not used")
	}
}
