package register_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotd/pilotd/pkg/register"
)

// This process serves xds:///echo.shop.svc.cluster.local:7070 until it is told to stop.
func Example() {
	etcd, err := clientv3.NewFromURL("http://127.0.0.1:2379")
	if err != nil {
		log.Fatal(err)
	}
	defer etcd.Close()

	// Start the server first: calls arrive as soon as it is registered.
	registration, err := register.Start(etcd, register.Config{
		Namespace: "shop", Service: "echo", Port: 7070,
		Address: "127.0.0.1:9000",
		Labels:  map[string]string{"version": "v1"},
	})
	if err != nil {
		log.Print(err)
		return
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	<-ctx.Done()

	// Deregister first, and stop the server once clients have moved away.
	if err := registration.Close(); err != nil {
		log.Print(err)
	}
}

func ExampleConfig_Validate() {
	fmt.Println(register.Config{Namespace: "shop", Service: "echo", Port: 7070, Address: "[::]:9000"}.Validate())
	// Output: address "[::]:9000": clients cannot dial a wildcard; give an address at which they reach this host
}
