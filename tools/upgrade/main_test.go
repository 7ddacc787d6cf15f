//go:build upgrade

// Package upgrade starts from the chart and the binary of the last release, and goes on with today's.
// "make test-upgrade" builds that release and runs it.
package upgrade

import (
	"os"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The versions are the tags of the images that the charts name.
const releasedVersion, newVersion = "v0.0.0-released", "v0.0.1"

// released returns the path of a file that "make test-upgrade" provides.
func released(t *testing.T, name string) string {
	t.Helper()
	path := lab.InModule("out/released/out/" + name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf(`%v; run this test with "make test-upgrade"`, err)
	}
	return path
}
