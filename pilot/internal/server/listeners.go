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
)

// stopTimeout bounds each listener's wait for its callers to finish.
const stopTimeout = 3 * time.Second

// listener is one port and what serves it.
type listener struct {
	flag, address string
	serve         func(net.Listener) error
	// retire, if set, takes no more callers, and has those connected use another replica for their next call.
	retire func()
	stop   func()
}

// serve binds every listener that has an address, and runs them until ctx ends or something
// fails. Those that cannot retire still answer while drain lets the xDS clients go.
func serve(ctx context.Context, log *slog.Logger, fatal <-chan error, drain func(), listeners ...listener) error {
	listeners = slices.DeleteFunc(listeners, func(l listener) bool { return l.address == "" })
	failed := make(chan error, len(listeners))
	defer func() {
		for _, l := range listeners {
			if l.retire != nil {
				go l.retire()
			}
		}
		drain()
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
	case err := <-fatal:
		return err
	case <-ctx.Done():
		log.Info("shutting down")
		return nil
	}
}

func httpListener(log *slog.Logger, flag, address string, handler http.Handler) listener {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.With("listener", flag).Handler(), slog.LevelWarn),
	}
	return listener{flag: flag, address: address, serve: server.Serve, stop: func() {
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	}}
}

func grpcListener(flag, address string, server *grpc.Server) listener {
	return listener{flag: flag, address: address, serve: server.Serve, retire: server.GracefulStop, stop: func() {
		force := time.AfterFunc(stopTimeout, server.Stop)
		defer force.Stop()
		server.GracefulStop()
	}}
}
