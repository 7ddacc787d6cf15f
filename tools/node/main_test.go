//go:build node && linux

// Package node installs the chart on a real kubelet, which runs with containerd in a QEMU guest.
// "make test-node" builds what it needs and runs it.
package node

import (
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
