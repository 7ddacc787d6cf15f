package testapp

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/gorilla/websocket"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// handler answers any path with a Reply, and leaves the path as it came. The query may say how:
//
//	status=503   with this status
//	failFirst=2  with the status, by default 503, only the first two times for this URI
//	delay=2s     late
//
// The exceptions are /metrics and /healthz. A POST to /healthz?serving=false makes it and gRPC's health service fail.
func (a *app) handler() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/healthz":
			a.serveHealth(w, r)
		case r.URL.Path == "/metrics":
			fmt.Fprintf(w, "# TYPE testapp_info gauge\ntestapp_info{pod=%q} 1\n", a.name)
		case websocket.IsWebSocketUpgrade(r):
			a.serveWebSocket(w, r)
		default:
			a.serveEcho(w, r)
		}
	}
}

func (a *app) replyTo(r *http.Request) Reply {
	reply := a.newReply(r.Proto, r.Context().Value(http.LocalAddrContextKey).(net.Addr), r.RemoteAddr)
	reply.Method, reply.Host, reply.URI, reply.Header = r.Method, r.Host, r.RequestURI, r.Header
	if r.TLS != nil {
		reply.TLS, reply.SNI = true, r.TLS.ServerName
	}
	return reply
}

func (a *app) serveEcho(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := a.replyTo(r)
	reply.Body = string(body)
	line := a.record(reply)

	// A parameter that is missing counts as 0.
	query := r.URL.Query()
	delay, _ := time.ParseDuration(query.Get("delay"))
	status, _ := strconv.Atoi(query.Get("status"))
	if failures, _ := strconv.Atoi(query.Get("failFirst")); failures > 0 {
		status = cmp.Or(status, http.StatusServiceUnavailable)
		if a.countTry(r.RequestURI) > failures {
			status = http.StatusOK
		}
	}
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(cmp.Or(status, http.StatusOK))
	_, _ = w.Write(line) // the client may have gone
}

func (a *app) countTry(uri string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tries[uri]++
	return a.tries[uri]
}

func (a *app) serveHealth(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodPost:
		if answer, _ := a.health.Check(r.Context(), &healthpb.HealthCheckRequest{}); answer.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	case r.URL.Query().Get("serving") == "false":
		a.health.Shutdown()
	default:
		a.health.Resume()
	}
}

// serveWebSocket answers each message with a Reply.
func (a *app) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	defer conn.Close()
	reply := a.replyTo(r)
	reply.Protocol = "WebSocket"
	for {
		_, message, err := conn.ReadMessage()
		if err != nil {
			return
		}
		reply.Body = string(message)
		if conn.WriteMessage(websocket.TextMessage, a.record(reply)) != nil {
			return
		}
	}
}
