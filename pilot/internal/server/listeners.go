package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/pilot/internal/ads"
)

// stopTimeout bounds each listener's wait for its callers to finish.
const stopTimeout = 3 * time.Second

// listener is one port and what serves it.
type listener struct {
	flag, address string
	serve         func(net.Listener) error
	stop          func()
}

// serve binds every listener that has an address, and runs them until ctx ends
// or one fails. They stop in order, so later ones still answer while the first drain.
func serve(ctx context.Context, log *slog.Logger, listeners ...listener) error {
	listeners = slices.DeleteFunc(listeners, func(l listener) bool { return l.address == "" })
	failed := make(chan error, len(listeners))
	defer func() {
		for _, l := range listeners {
			l.stop()
		}
	}()
	for _, l := range listeners {
		socket, err := net.Listen("tcp", l.address)
		if err != nil {
			return fmt.Errorf("--%s: %w", l.flag, err)
		}
		log.Info("listening", l.flag, socket.Addr().String())
		go func() { failed <- fmt.Errorf("serving --%s: %w", l.flag, l.serve(socket)) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		log.Info("shutting down")
		return nil
	}
}

func httpListener(flag, address string, handler http.Handler) listener {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	return listener{flag: flag, address: address, serve: server.Serve, stop: func() {
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	}}
}

func grpcListener(flag, address string, xds *ads.Server, server *grpc.Server) listener {
	return listener{flag: flag, address: address, serve: server.Serve, stop: func() {
		// Discovery streams never end by themselves, so a graceful stop has to end them.
		force := time.AfterFunc(stopTimeout, server.Stop)
		defer force.Stop()
		go xds.Close()
		server.GracefulStop()
	}}
}
