// Package e2e drives the built pilotd from outside, with real servers and
// clients. docs/testing.md shows how to write a test.
package e2e

import (
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
