// Package embedded runs a single etcd member inside pilotd.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// server is one attempt to run the member.
type server struct {
	// err says why it did not start. If it did, clients reach it at addr.
	err   error
	addr  string
	crash *crash

	etcd    *embed.Etcd
	lock    *fileutil.LockedFile
	closing context.CancelFunc
}

// start waits until the member serves or has failed.
func start(options Options, listen netip.AddrPort) *server {
	s := &server{crash: newCrash()}
	dir := filepath.Join(options.DataDir, "etcd")
	var err error
	if s.lock, err = claim(dir); err != nil {
		s.err = fmt.Errorf("--dataDir %s: %w", options.DataDir, err)
		return s
	}
	if err = prepareFirstStart(dir); err != nil {
		s.err = fmt.Errorf("--dataDir %s: %w", options.DataDir, errors.Join(err, s.lock.Close()))
		return s
	}
	var open context.Context
	open, s.closing = context.WithCancel(context.Background())
	config := newConfig(open, dir, listen, newLogger(open, options.Log, s.crash))
	switch ended := s.crash.guard(func() { err = s.serve(config) }); {
	case !ended:
		s.err = s.crash.cause()
		return s
	case err == nil:
		s.addr = s.etcd.Clients[0].Addr().String()
		if options.OnCrash != nil {
			context.AfterFunc(s.crash.happened, func() { options.OnCrash(s.crash.cause()) })
		}
		options.Log.Info("listening", "etcdAddr", s.addr)
		return s
	case errors.Is(err, syscall.EADDRINUSE):
		s.err = fmt.Errorf("--etcdAddr %s is in use; choose another, or give its URL in --etcdEndpoints if an etcd is there", options.Addr)
	default:
		s.err = fmt.Errorf("starting the embedded etcd in %s: %w", dir, err)
	}
	s.close()
	return s
}

func (s *server) serve(config *embed.Config) (err error) {
	if s.etcd, err = embed.StartEtcd(config); err != nil {
		return err
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		return nil
	case <-s.etcd.Server.StopNotify():
		return errors.New("it stopped while starting")
	}
}

// close leaves a member that has crashed as it is, and its folder locked.
func (s *server) close() {
	s.closing()
	if s.etcd == nil || s.crash.guard(s.etcd.Close) {
		s.lock.Close()
	}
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
func newConfig(open context.Context, dir string, listen netip.AddrPort, log *zap.Logger) *embed.Config {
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
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log)
	return config
}
