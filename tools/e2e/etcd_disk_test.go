package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestEtcdEmbeddedOnAFullDisk(t *testing.T) {
	t.Parallel()
	// etcd sets aside two log files of 64 MB, the second in the background, while it writes its database.
	disk := lab.NewDisk(t, 160<<20)
	flags := []string{"--etcdEndpoints=embedded", "--dataDir", disk.Dir, "--etcdAddr", lab.NewAddr()}
	for _, freePages := range []int{0, 1, 2, 100} {
		disk.Fill(freePages)
		expectDiscoveryRefuses(t, "no space left", flags...)
		disk.Free()
	}

	// Earlier versions left a part of a database.
	database := filepath.Join(disk.Dir, "etcd/member/snap/db")
	lab.Must(t, os.MkdirAll(filepath.Dir(database), 0o700))
	lab.Must(t, os.WriteFile(database, make([]byte, os.Getpagesize()), 0o600))
	lab.StartPilot(t, flags...)
}
