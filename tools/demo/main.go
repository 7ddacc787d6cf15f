// Command demo is "make run": it starts the built pilotd with sample backends
// on loopback, and shows a stock gRPC client following them as they change.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	binary := flag.String("pilotd", "out/bin/pilotd", "the pilotd `binary`")
	once := flag.Bool("once", false, "exit after the tour, with status 1 if a call went astray")
	target := flag.String("call", "", "only call this xds:/// `target`, with the bootstrap file in $GRPC_XDS_BOOTSTRAP")
	etcdAddr := flag.String("join", "", "only run one more backend, registered in the etcd at this `address`")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	switch {
	case *target != "":
		err = call(ctx, *target)
	case *etcdAddr != "":
		err = join(ctx, *etcdAddr)
	default:
		err = run(ctx, *binary, *once)
	}
	if ctx.Err() != nil && !*once {
		err = nil // Ctrl-C is the normal way out
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, once bool) error {
	dir, err := os.MkdirTemp("", "pilotd-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p, err := startPilotd(ctx, binary, dir)
	if err != nil {
		return err
	}
	defer p.stop()
	m, err := newMesh(p.etcdAddr)
	if err != nil {
		return err
	}
	defer m.close()
	fmt.Printf("pilotd serves xDS on %s, from its embedded etcd on %s\n\n", p.grpcAddr, p.etcdAddr)

	bootstrapFile := filepath.Join(dir, "bootstrap.json")
	if err := tour(ctx, m, p, bootstrapFile); err != nil {
		return fmt.Errorf("%w\npilotd's log:\n%s", err, p.stop())
	}
	if once {
		return nil
	}
	fmt.Printf(`
Try it yourself, from another terminal:

  Call the service. Any gRPC program with xDS support can do the same:
    GRPC_XDS_BOOTSTRAP=%s %s -call xds:///%s
  Add a backend for as long as this runs, and call again:
    %[2]s -join %[4]s
  See where calls go and why, and how pilotd is doing:
    %[6]s explain --server %[5]s xds:///%[3]s
    %[6]s status --server %[5]s
  Open the status page:
    http://%[5]s/

Serving until Ctrl-C.
`, bootstrapFile, os.Args[0], target, p.etcdAddr, p.monitoringAddr, binary)
	select {
	case <-ctx.Done():
		return nil
	case <-p.exited:
		return errors.New("pilotd exited:\n" + p.stop())
	}
}
