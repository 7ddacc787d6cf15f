package lab

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
)

// Front stands before an API server and can answer in its place, for the
// refusals that a real one gives only while it starts or is overloaded.
type Front struct {
	// Addr is the HOST:PORT to dial in place of the API server.
	Addr string

	mu       sync.Mutex
	answer   func(http.ResponseWriter, *http.Request) bool
	requests []*url.URL
}

// StartFront starts a front that passes every request on.
func (a *APIServer) StartFront(t T) *Front {
	t.Helper()
	f := &Front{Addr: NewAddr()}
	pair, err := tls.X509KeyPair(a.certPEM, a.keyPEM)
	Must(t, err)
	listener, err := net.Listen("tcp", f.Addr)
	Must(t, err)
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: a.Addr})
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = a.client.Transport, -1, quiet
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, ErrorLog: quiet, ReadHeaderTimeout: patience,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.mu.Lock()
			answer := f.answer
			f.requests = append(f.requests, r.URL)
			f.mu.Unlock()
			if answer == nil || !answer(w, r) {
				proxy.ServeHTTP(w, r)
			}
		}),
	}
	t.Cleanup(func() { server.Close() })
	go func() { _ = server.ServeTLS(listener, "", "") }() // It ends only when closed.
	return f
}

// Intercept shows later requests to answer, which reports whether it has dealt with one. Nil ends that.
func (f *Front) Intercept(answer func(http.ResponseWriter, *http.Request) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = answer
}

// Requests returns the URL of every request so far.
func (f *Front) Requests() []*url.URL {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}
