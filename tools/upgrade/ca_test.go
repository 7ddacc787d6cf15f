//go:build upgrade

package upgrade

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// caPlace is one of those where pilotd creates a CA.
type caPlace struct {
	// serverFlags are for discovery, and issuerFlags for issue-cert.
	serverFlags, issuerFlags []string
	read                     func() map[string][]byte
}

func folderPlace(t *testing.T, flag, below string) caPlace {
	dir := t.TempDir()
	return caPlace{[]string{flag, dir, "--configDir", t.TempDir()}, []string{flag, dir}, func() map[string][]byte {
		files := map[string][]byte{}
		lab.Must(t, filepath.WalkDir(filepath.Join(dir, below), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files[path], err = os.ReadFile(path)
			}
			return err
		}))
		return files
	}}
}

func secretPlace(t *testing.T) caPlace {
	ns := lab.NewNamespace(t)
	kubeconfig := "--kubeconfig=" + ns.Cluster.Kubeconfig(t, lab.Access{})
	return caPlace{[]string{kubeconfig, "--namespace", ns.Name}, []string{kubeconfig, "--istioNamespace", ns.Name}, func() map[string][]byte {
		var secret corev1.Secret
		ns.Get("Secret", "istio-ca-secret", &secret)
		return secret.Data
	}}
}

func TestAReleasedCAOpensUnchanged(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) caPlace{
		"caDir": func(t *testing.T) caPlace { return folderPlace(t, "--caDir", "") },
		"dataDir": func(t *testing.T) caPlace {
			place := folderPlace(t, "--dataDir", "ca")
			place.serverFlags = append(place.serverFlags, "--etcdEndpoints=embedded", "--etcdAddr", lab.NewAddr())
			return place
		},
		"Secret": secretPlace,
	} {
		t.Run(name, func(t *testing.T) { testCAOpens(t, prepare(t)) })
	}
}

func testCAOpens(t *testing.T, place caPlace) {
	// The server ends with this part.
	if !t.Run("the release creates it", func(t *testing.T) {
		probes := lab.NewAddr()
		lab.StartProgram(t, released(t, "pilotd"), slices.Concat([]string{
			"discovery", "--grpcAddr=", "--httpsAddr=", "--secureGRPCAddr", lab.NewAddr(), "--monitoringAddr", lab.NewAddr(), "--httpAddr", probes,
		}, place.serverFlags), nil, "http://"+probes+"/readyz/ca")
	}) {
		return
	}
	issue := func(pilotd string) (dir string) {
		dir = t.TempDir()
		cmd := exec.Command(pilotd, slices.Concat([]string{"issue-cert", "-n", "shop", "--serviceAccount", "vm", "-o", dir}, place.issuerFlags)...)
		cmd.Env = []string{}
		if printed, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, printed)
		}
		return dir
	}
	roots, err := cert.NewPool(filepath.Join(issue(released(t, "pilotd")), "root-cert.pem"))
	lab.Must(t, err)
	stored := place.read()

	pilot := lab.StartPilot(t, place.serverFlags...)
	conn, err := tls.Dial("tcp", pilot.SecureAddr, &tls.Config{RootCAs: roots, ServerName: "localhost", NextProtos: []string{"h2"}})
	lab.Must(t, err)
	conn.Close()
	chain, err := cert.CertsFromFile(filepath.Join(issue(lab.Pilotd()), "cert-chain.pem"))
	lab.Must(t, err)
	_, err = chain[0].Verify(x509.VerifyOptions{Roots: roots})
	lab.Must(t, err)
	pilot.Stop()
	if now := place.read(); len(stored) == 0 || !maps.EqualFunc(stored, now, bytes.Equal) {
		t.Errorf("the CA has changed: it had %q, and has %q", slices.Sorted(maps.Keys(stored)), slices.Sorted(maps.Keys(now)))
	}
}
