package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestCAOnAFullDisk(t *testing.T) {
	t.Parallel()
	for freePages := range 3 {
		disk := lab.NewDisk(t, 1<<20)
		disk.Fill(freePages)
		dir := filepath.Join(disk.Dir, "ca")
		pilot := lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", dir)
		pilot.Kill()
		if left, _ := filepath.Glob(dir + "/*.pem"); len(left) > 0 {
			t.Fatalf("with %d free pages, a part of the CA was stored: %q", freePages, left)
		}
		pilot.Start()
		expectCACheck(t, pilot, http.StatusServiceUnavailable, "no space left")
		disk.Free()
		expectCACheck(t, pilot, http.StatusOK, "ok")
		cert, roots := issueFirstCert(t, "--caDir", dir)
		dialSecurePort(t, pilot, roots, cert).expectIdentity("cluster.local", "shop", "vm")
	}
}

func TestHalfMadeCA(t *testing.T) {
	t.Parallel()
	start := func(key []byte) (*lab.Pilot, string) {
		path := filepath.Join(t.TempDir(), "ca-key.pem")
		lab.Must(t, os.WriteFile(path, key, 0o600))
		return lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", filepath.Dir(path)), path
	}
	pilot, _ := start(nil)
	expectCACheck(t, pilot, http.StatusOK, "ok")

	// A key may be all that is left of a CA in use, so only its owner may throw it away.
	pilot, path := start(newRootCA(t, "lost").keyPEM)
	expectCACheck(t, pilot, http.StatusServiceUnavailable, "empty the folder")
	lab.Must(t, os.Remove(path))
	expectCACheck(t, pilot, http.StatusOK, "ok")
}
