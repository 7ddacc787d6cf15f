// Command smoke is the workload of the samples and the kind smoke test: a stock gRPC server and
// client, which take everything from the bootstrap in GRPC_XDS_BOOTSTRAP, and a plain HTTP pair for sidecars.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	xdscreds "google.golang.org/grpc/credentials/xds"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/xds"

	"github.com/pilotd/pilotd/tools/internal/echo"
)

const usage = `usage: smoke serve ADDRESS NAME               answer every call with NAME
       smoke [-timeout 2m] call TARGET NAME...  call until each NAME has answered over TLS
       smoke web ADDRESS NAME                 answer plain HTTP with NAME and the caller's identity
       smoke [-timeout 2m] get URL NAME...      fetch until each NAME has answered and knew the caller`

func main() {
	timeout := flag.Duration("timeout", 2*time.Minute, "")
	flag.Usage = func() { fmt.Fprintln(os.Stderr, usage) }
	flag.Parse()
	if err := run(flag.Args(), *timeout); err != nil {
		fmt.Fprintln(os.Stderr, "smoke:", err)
		os.Exit(1)
	}
}

func run(args []string, timeout time.Duration) error {
	switch {
	case len(args) < 3:
		return errors.New(usage)
	case args[0] == "web" && len(args) == 3:
		return serveWeb(args[1], args[2])
	case args[0] == "get":
		return untilAllAnswer(args[2:], timeout, func() (string, string, error) { return getOnce(args[1]) })
	case os.Getenv("GRPC_XDS_BOOTSTRAP") == "":
		return errors.New("GRPC_XDS_BOOTSTRAP is not set; was the agent injected?")
	case args[0] == "serve" && len(args) == 3:
		return serve(args[1], args[2])
	case args[0] == "call":
		return call(args[1], args[2:], timeout)
	}
	return errors.New(usage)
}

func serve(address, name string) error {
	creds, err := xdscreds.NewServerCredentials(xdscreds.ServerOptions{FallbackCreds: insecure.NewCredentials()})
	if err != nil {
		return err
	}
	server, err := xds.NewGRPCServer(grpc.Creds(creds))
	if err != nil {
		return err
	}
	echo.Register(server, name)
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, server.Stop)
	return server.Serve(listener)
}

func call(target string, names []string, timeout time.Duration) error {
	creds, err := xdscreds.NewClientCredentials(xdscreds.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	return untilAllAnswer(names, timeout, func() (string, string, error) { return callOnce(conn) })
}

// untilAllAnswer outlasts failed calls, since the clusters' endpoints arrive one by one.
func untilAllAnswer(names []string, timeout time.Duration, callOnce func() (name, detail string, err error)) error {
	var lastFailure string
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		name, detail, err := callOnce()
		if err != nil {
			lastFailure = "; the last failure was: " + err.Error()
		} else if slices.Contains(names, name) {
			fmt.Printf("%s answered %s\n", name, detail)
			if names = slices.DeleteFunc(names, func(n string) bool { return n == name }); len(names) == 0 {
				return nil
			}
		}
	}
	return fmt.Errorf("no answer from %q in %s%s", names, timeout, lastFailure)
}

func callOnce(conn *grpc.ClientConn) (name, detail string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var server peer.Peer
	if name, err = echo.Call(ctx, conn, grpc.Peer(&server)); err != nil {
		return "", "", err
	}
	if _, ok := server.AuthInfo.(credentials.TLSInfo); !ok {
		return "", "", fmt.Errorf("%s answered in plaintext", name)
	}
	return name, "from " + server.Addr.String(), nil
}
