// Package embeddedetcd runs a single etcd member inside pilotd.
package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
)

// Server is a running member.
type Server struct {
	// Addr is the HOST:PORT at which clients reach it.
	Addr string

	etcd    *embed.Etcd
	lock    *fileutil.LockedFile
	closing context.CancelFunc
}

// Start starts a member that keeps its data under dataDir and listens on addr,
// and waits until it serves. Nobody is authenticated, so addr must be loopback.
func Start(dataDir, addr string, log *slog.Logger) (*Server, error) {
	listen, err := loopback(addr)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(dataDir, "etcd")
	lock, err := claim(dir)
	if err != nil {
		return nil, fmt.Errorf("--dataDir %s: %w", dataDir, err)
	}
	open, closing := context.WithCancel(context.Background())
	s := &Server{lock: lock, closing: closing}
	if s.etcd, err = embed.StartEtcd(newConfig(open, dir, listen, log)); err == nil {
		select {
		case <-s.etcd.Server.ReadyNotify():
			s.Addr = s.etcd.Clients[0].Addr().String()
			return s, nil
		case <-s.etcd.Server.StopNotify():
			err = errors.New("it stopped while starting")
		}
	}
	s.Close()
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("--etcdAddr %s is in use; choose another, or give its URL in --etcdEndpoints if an etcd is there", addr)
	}
	return nil, fmt.Errorf("starting the embedded etcd in %s: %w", dir, err)
}

// Close stops the member and frees its folder.
func (s *Server) Close() {
	s.closing()
	if s.etcd != nil {
		s.etcd.Close()
	}
	s.lock.Close()
}

func loopback(addr string) (netip.AddrPort, error) {
	text := addr
	if host, port, _ := net.SplitHostPort(addr); host == "localhost" {
		text = "127.0.0.1:" + port
	}
	listen, err := netip.ParseAddrPort(text)
	if err != nil || !listen.Addr().IsLoopback() {
		return listen, fmt.Errorf("--etcdAddr %q is not a loopback address such as 127.0.0.1:2379; other machines need an etcd of its own, with TLS", addr)
	}
	return listen, nil
}

// claim makes dir private and locks it. etcd itself would wait for ever on a folder in use.
func claim(dir string) (*fileutil.LockedFile, error) {
	if err := os.MkdirAll(dir, fileutil.PrivateDirMode); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, fileutil.PrivateDirMode); err != nil {
		return nil, err
	}
	lock, err := fileutil.TryLockFile(dir+".lock", os.O_WRONLY|os.O_CREATE, fileutil.PrivateFileMode)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, errors.New("it is in use by another process")
	}
	return lock, err
}

// newConfig describes a member that is being closed once open has ended.
func newConfig(open context.Context, dir string, listen netip.AddrPort, log *slog.Logger) *embed.Config {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: listen.String()}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	// A lone member has no peers. It must advertise a URL, so it gets one that nothing can listen on.
	config.ListenPeerUrls, config.AdvertisePeerUrls = nil, []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	// It waits out an election before it serves.
	config.TickMs, config.ElectionMs = 50, 250
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "5m"
	// Through the JSON gateway, any web page in a local browser could write keys.
	config.EnableGRPCGateway = false
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainStreamInterceptor(endStreamsWith(open))}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newLogger(open, log))
	return config
}
