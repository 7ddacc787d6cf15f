package lab

import (
	"net"
	"sync"
)

// Relay is a TCP link that a test can break.
type Relay struct {
	// Addr is the HOST:PORT to dial in place of the target.
	Addr string

	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	conns   map[net.Conn]struct{}
}

type linkState int

const (
	linkUp linkState = iota
	linkHung
	linkCut
)

// StartRelay starts a relay to a HOST:PORT.
func StartRelay(t T, target string) *Relay {
	t.Helper()
	return StartRelayAt(t, NewAddr(), target)
}

// StartRelayAt starts a relay that listens on addr; see [NewIP].
func StartRelayAt(t T, addr, target string) *Relay {
	t.Helper()
	r := &Relay{Addr: addr, conns: map[net.Conn]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	listener, err := net.Listen("tcp", r.Addr)
	Must(t, err)
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(conn, target)
		}
	}()
	return r
}

// Cut closes every connection, and each new one as it arrives.
func (r *Relay) Cut() { r.set(linkCut) }

// Hang keeps connections open and accepts new ones, but passes nothing on, not even a close.
func (r *Relay) Hang() { r.set(linkHung) }

// Restore ends a cut or a hang. What a hang held back is delivered.
func (r *Relay) Restore() { r.set(linkUp) }

// Connections returns how many connections to the relay are open.
func (r *Relay) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.conns)
}

func (r *Relay) set(state linkState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = state
	if state == linkCut {
		for conn := range r.conns {
			conn.Close()
		}
		clear(r.conns)
	}
	r.changed.Broadcast()
}

// passes waits out a hang and reports whether the client's connection is still wanted.
func (r *Relay) passes(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if _, open := r.conns[client]; !open || r.state != linkHung {
			return open
		}
		r.changed.Wait()
	}
}

func (r *Relay) serve(client net.Conn, target string) {
	r.mu.Lock()
	if r.state != linkCut {
		r.conns[client] = struct{}{}
	}
	r.mu.Unlock()
	defer func() {
		client.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.conns, client)
	}()
	if !r.passes(client) {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	pump := func(to, from net.Conn) {
		defer to.Close()
		buf := make([]byte, 32<<10)
		for {
			n, readErr := from.Read(buf)
			if !r.passes(client) {
				return
			}
			if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
				return
			}
		}
	}
	go pump(client, server)
	pump(server, client)
}
