package server

import (
	"os"
	"runtime/debug"
)

// gcPercent is well below Go's default of 100. Little garbage is made once clients have
// connected, so collections are rare either way, and the headroom is wasted.
const gcPercent = 40

// tuneGC leaves an operator's own setting alone.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
