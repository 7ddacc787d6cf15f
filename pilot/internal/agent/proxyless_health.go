package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	firstProbePause, maxProbePause = 20 * time.Millisecond, 400 * time.Millisecond
	// denialPatience is for a server whose mode changes. Java's can deny every call for a moment then.
	denialPatience = 3 * time.Second
)

// proxylessHealth probes a gRPC server that takes either what the kubelet would send or mutual TLS. Only the server knows which.
type proxylessHealth struct {
	// certificates is nil if the workload has none.
	certificates *certRotator
	// mutual holds the addresses that last took mutual TLS, since servers log each failed handshake.
	mutual sync.Map
}

// probe tries both ways until the server gives a verdict: while its mode changes, it may for a moment take neither.
func (h *proxylessHealth) probe(ctx context.Context, addr string, action *corev1.GRPCAction) error {
	_, mutual := h.mutual.Load(addr)
	var failures []error
	began := time.Now()
	for pause := firstProbePause; ; pause = min(2*pause, maxProbePause) {
		previous := failures
		failures = nil
		for _, mutual := range []bool{mutual, !mutual} {
			final, err := h.try(ctx, addr, action, mutual)
			if final && (status.Code(err) != codes.PermissionDenied || time.Since(began) > denialPatience) {
				return err
			}
			failures = append(failures, err)
		}
		if !sleep.For(ctx, pause) {
			return errors.Join(append(previous, failures...)...) // The last round may say only that time ran out.
		}
	}
}

// try makes one call. Its result is final if the server answered, or nothing listens.
func (h *proxylessHealth) try(ctx context.Context, addr string, action *corev1.GRPCAction, mutual bool) (final bool, err error) {
	security := kubeletCredentials(action)
	if mutual {
		if security, err = h.meshCredentials(); err != nil {
			return false, err
		}
	}
	var closed atomic.Bool
	err = checkHealth(ctx, addr, action, security, func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		closed.Store(err != nil && ctx.Err() == nil)
		return conn, err
	})
	code := status.Code(err)
	if code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled {
		return closed.Load(), err
	}
	if mutual {
		h.mutual.Store(addr, true)
	} else {
		h.mutual.Delete(addr)
	}
	if code == codes.PermissionDenied {
		err = fmt.Errorf("%w; an AuthorizationPolicy must allow /grpc.health.v1.Health/Check", err)
	}
	return true, err
}

// meshCredentials show the workload's certificate. As the kubelet does, they take the pod's own server on trust.
func (h *proxylessHealth) meshCredentials() (credentials.TransportCredentials, error) {
	if h.certificates == nil {
		return nil, errors.New("the agent has no certificate to try mutual TLS with")
	}
	id, err := h.certificates.identity()
	if err != nil {
		return nil, err
	}
	config := unverifiedTLS()
	config.Certificates = []tls.Certificate{id.pair}
	return credentials.NewTLS(config), nil
}
