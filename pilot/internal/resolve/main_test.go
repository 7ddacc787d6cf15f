package resolve

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // The command line can still override it.
		panic(err)
	}
	os.Exit(m.Run())
}
