// Command robustness breaks a real mesh at random while it churns, records what
// clients see, and checks pilotd's promises against a naive model.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

type options struct {
	seed     uint64
	length   time.Duration
	sidecars bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the churn and the faults")
	flag.DurationVar(&o.length, "for", 2*time.Minute, "how long the faults go on")
	flag.BoolVar(&o.sidecars, "sidecars", true, "add pods with a real Envoy to the clients and servers; they need root or newuidmap")
	emptying := flag.Bool("plant", false, "build pilotd with a bug that empties services, to see the checker catch it")
	opening := flag.Bool("plantOpen", false, "build pilotd with a bug that lets denied calls through, to see the checker catch it")
	flag.Parse()
	var err error
	switch {
	case *emptying && *opening:
		err = errors.New("give -plant or -plantOpen, not both")
	case *emptying:
		err = emptyingBug.plant()
	case *opening:
		err = openingBug.plant()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "robustness:", err)
		os.Exit(2)
	}
	if o.sidecars {
		lab.MainWithUsers(o, lab.IPv4)
	} else {
		lab.Main(o)
	}
}

// Run runs inside the lab's network namespace.
func (o options) Run() int {
	if !lab.RunTool(func(t lab.T) { run(t, o) }) {
		return 1
	}
	fmt.Println("Every promise held.")
	return 0
}
