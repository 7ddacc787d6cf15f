// Command app runs package testapp under the pod's name.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/pilotd/pilotd/tools/internal/testapp"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := testapp.Serve(ctx, os.Getenv("HOSTNAME"), os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
