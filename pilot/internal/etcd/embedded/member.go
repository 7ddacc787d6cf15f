package embedded

import (
	"errors"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"
)

// retryPause is the least time between two starts, each of which may log errors.
const retryPause = 5 * time.Second

// Options says where a member lives.
type Options struct {
	DataDir string
	// Addr must be loopback, since nobody is authenticated.
	Addr string
	// OnCrash, unless it is nil, is told when a member that had started fails for good.
	OnCrash func(cause error)
	Log     *slog.Logger
}

// Member is an etcd member that can be started until that works. Only Addr is safe for concurrent use.
type Member struct {
	options Options
	listen  netip.AddrPort
	tried   time.Time
	last    atomic.Pointer[server]
}

// New checks the options, and starts nothing.
func New(options Options) (*Member, error) {
	listen, err := loopback(options.Addr)
	return &Member{options: options, listen: listen}, err
}

// Start starts the member unless it runs, has crashed or has just failed to start, and then returns Addr.
func (m *Member) Start() (addr string, err error) {
	if last := m.last.Load(); last == nil || last.err != nil && last.crash.cause() == nil && time.Since(m.tried) >= retryPause {
		m.last.Store(start(m.options, m.listen))
		m.tried = time.Now()
	}
	return m.Addr()
}

// Addr returns the HOST:PORT at which clients reach the member, or why it does not run.
func (m *Member) Addr() (string, error) {
	switch last := m.last.Load(); {
	case last == nil:
		return "", errors.New("the embedded etcd is starting")
	case last.crash.cause() != nil:
		return "", last.crash.cause()
	default:
		return last.addr, last.err
	}
}

// Close stops the member and frees its folder.
func (m *Member) Close() {
	if last := m.last.Load(); last != nil && last.err == nil {
		last.close()
	}
}
