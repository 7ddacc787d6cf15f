package eastwest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const lookupTimeout = 5 * time.Second

// name is a DNS name of some gateway. The registry's mutex guards it.
type name struct {
	// addresses is the last good answer, and failure says why there is no newer one.
	addresses []netip.Addr
	failure   string
	// tried is closed when the first lookup has ended.
	tried chan struct{}
	stop  context.CancelFunc
}

// addressesOf needs the mutex.
func (r *Registry) addressesOf(host string) (addresses []netip.Addr, failure string) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, ""
	}
	if n := r.names[host]; n != nil {
		return n.addresses, n.failure
	}
	return nil, ""
}

// followNames resolves the names in use and no others. It returns the channel "tried" of each new one.
func (r *Registry) followNames() (started []<-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	used := map[string]bool{}
	for _, service := range r.services {
		for host := range service.Gateway.Hosts.All() {
			used[host] = true
			if _, err := netip.ParseAddr(host); err != nil && r.names[host] == nil {
				ctx, stop := context.WithCancel(r.ctx)
				n := &name{tried: make(chan struct{}), stop: stop}
				r.names[host], started = n, append(started, n.tried)
				go r.follow(ctx, host, n)
			}
		}
	}
	for host, n := range r.names {
		if !used[host] {
			n.stop()
			delete(r.names, host)
		}
	}
	return started
}

func (r *Registry) follow(ctx context.Context, host string, n *name) {
	pause := r.resolve(ctx, host, n)
	close(n.tried)
	for ctx.Err() == nil {
		r.publish()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			pause = r.resolve(ctx, host, n)
		}
	}
}

// resolve looks a name up, and returns how long to wait before the next time.
func (r *Registry) resolve(ctx context.Context, host string, n *name) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, err := r.lookup(ctx, "ip", host)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		n.failure = fmt.Sprintf("the gateway's name %q does not resolve (%s)", host, reason(err))
		return r.retry
	}
	n.addresses, n.failure = addresses, ""
	return r.refresh
}

// reason leaves out the error's own text, whose port numbers would make each failure a new finding.
func reason(err error) string {
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return "no such host"
	}
	return "no usable answer from DNS"
}
