// Command bench measures pilotd beside istiod and go-control-plane, from
// another process, on a real API server. Progress goes to standard error, and
// tables in Markdown to standard output.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

type options struct {
	peer, suites string
	shape        shape
}

func main() {
	servePeerIfAsked()
	o := options{shape: referenceShape}
	flag.StringVar(&o.peer, "peer", "", "an istiod `binary` to measure too, with its defaults and tuned")
	flag.StringVar(&o.suites, "suites", "reference", "`list` of: "+strings.Join(suiteNames(), ", ")+"; or all")
	flag.IntVar(&o.shape.services, "services", o.shape.services, "number of services")
	flag.IntVar(&o.shape.clients, "clients", o.shape.clients, "number of clients")
	flag.IntVar(&o.shape.routes, "routes", o.shape.routes, "number of HTTPRoutes on the Gateway")
	flag.IntVar(&o.shape.backends, "backends", 0, "number of services that the HTTPRoutes share (default: each has its own)")
	flag.DurationVar(&o.shape.churnTime, "churn", o.shape.churnTime, "how long churn lasts")
	flag.DurationVar(&o.shape.longChurnTime, "longChurn", o.shape.longChurnTime, "how long it lasts at ten times the size")
	flag.Parse()
	if err := o.check(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	lab.Main(&o)
}

func servePeerIfAsked() {
	if len(os.Args) > 1 && os.Args[1] == "discovery" {
		fmt.Fprintln(os.Stderr, serveLinearCache(os.Args[2:]))
		os.Exit(1)
	}
}

func (o *options) check() (err error) {
	if s := o.shape; s.services < max(s.namespaces, s.others+1) || s.clients < 1 || s.routes < 10 || s.backends < 0 || min(s.churnTime, s.longChurnTime).Seconds() < 1 {
		return fmt.Errorf("it takes at least %d services, one client, ten routes and a second of churn", s.namespaces)
	}
	for name := range strings.SplitSeq(o.suites, ",") {
		if !slices.Contains(suiteNames(), name) && name != "all" {
			return fmt.Errorf("-suites: there is no suite %q", name)
		}
	}
	if o.peer == "" {
		return nil
	}
	if o.peer, err = filepath.Abs(o.peer); err == nil {
		_, err = os.Stat(o.peer)
	}
	return err
}

// Run runs inside the lab's network namespace.
func (o *options) Run() int {
	// The clients' own collections would show as the control plane's latency.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(10 << 30)
	code := 0
	b := &bench{shape: o.shape, pilotd: subject{name: "pilotd", path: lab.Pilotd()}}
	b.scope = func(part func(lab.T)) {
		if !lab.RunTool(part) {
			code = 1
		}
	}
	if o.peer != "" {
		b.peers = []subject{{name: "istiod", path: o.peer}, {name: "istiod, tuned", path: o.peer, env: istiodTuning}}
	}
	for _, s := range append(b.peers, b.pilotd) {
		b.scope(func(t lab.T) { lab.Must(t, evict(s.path)) })
	}
	for _, s := range suites {
		if o.suites == "all" || slices.Contains(strings.Split(o.suites, ","), s.name) {
			b.scope(func(t lab.T) { s.run(b, t) })
		}
	}
	for _, t := range b.tables {
		t.print(os.Stdout)
	}
	return code
}
