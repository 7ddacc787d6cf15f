// Package deploy installs the chart and the samples in real API servers, and runs their pods.
package deploy

import (
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
