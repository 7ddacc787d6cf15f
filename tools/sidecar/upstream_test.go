//go:build interop

package sidecar

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// serveTunnels is a forward proxy, which greets through each tunnel with the request that opened it.
func (p *pod) serveTunnels(t *testing.T, port int) {
	server := &http.Server{ReadHeaderTimeout: callLimit, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		replyAndDrain(conn, testapp.Reply{Pod: p.Name, Method: r.Method, Host: r.Host})
	})}
	go server.Serve(p.Listen(port)) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { server.Close() })
}

// echoOpening answers each connection with its first bytes.
func (p *pod) echoOpening(port, length int) {
	listener := p.Listen(port)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				opening := make([]byte, length)
				if _, err := io.ReadFull(conn, opening); err == nil {
					replyAndDrain(conn, testapp.Reply{Pod: p.Name, Body: string(opening)})
				}
			}()
		}
	}()
}

// replyAndDrain reads to the end, since closing with bytes unread would reset the connection.
func replyAndDrain(conn net.Conn, reply testapp.Reply) {
	if json.NewEncoder(conn).Encode(reply) == nil {
		_, _ = io.Copy(io.Discard, conn) // The client may reset it.
	}
}

func TestWhatADestinationRulePutsOnTheConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: far}, spec: {selector: {app: far}, ports: [
		{name: tcp-proxy, port: 3128}, {name: tcp-echo, port: 3129}, {name: tcp-web, port: 81, targetPort: 8080}, {name: http, port: 80, targetPort: 8080}]}}`)
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "far", Unmeshed: true})
	client, far := pods[0], pods[1]
	setPolicy := func(policy string, args ...any) {
		s.istio("DestinationRule", "far", "{host: far, trafficPolicy: {"+policy+"}}", args...)
	}

	t.Run("tunnel", func(t *testing.T) {
		far.serveTunnels(t, 3128)
		for _, method := range []string{http.MethodConnect, http.MethodPost} {
			setPolicy("tunnel: {protocol: %s, targetHost: beyond.example, targetPort: 443}", method)
			expectOf(t, 2, client.tcp("far:3128"), answeredBy("far"),
				each(method+" beyond.example:443", func(o outcome) bool { return o.Method == method && o.Host == "beyond.example:443" }))
		}
	})
	t.Run("an HTTP route to a TCP port sends HTTP/1.1", func(t *testing.T) {
		setPolicy("loadBalancer: {simple: RANDOM}")
		s.istio("VirtualService", "far", "{hosts: [far], http: [{route: [{destination: {host: far, port: {number: 81}}}], headers: {request: {set: {x-via: tcp-web}}}}]}")
		expect(t, client.getH2C("http://far/"), sawHeader("x-via", "tcp-web"), sawProtocol("HTTP/1.1"))
	})
	t.Run("proxyProtocol", func(t *testing.T) {
		far.echoOpening(3129, 12)
		for version, opening := range map[string]string{"V1": "PROXY TCP", "V2": "\r\n\r\n\x00\r\nQUIT\n"} {
			setPolicy("proxyProtocol: {version: %s}", version)
			expectOf(t, 2, client.tcp("far:3129"), each("the header of "+version, func(o outcome) bool { return strings.HasPrefix(o.Body, opening) }))
		}
	})
	t.Run("retryBudget", func(t *testing.T) {
		s.istio("VirtualService", "far", "{hosts: [far], http: [{retries: {attempts: 1, retryOn: 5xx}, route: [{destination: {host: far, port: {number: 80}}}]}]}")
		// Three requests fail together, and each retry takes long enough to meet the others.
		expectRetried := func(want int) {
			lab.Eventually(t, func() error {
				for range 40 { // These count only within a budgetInterval.
					client.get("http://far/")()
				}
				var together sync.WaitGroup
				outcomes := make([]outcome, 3)
				for i := range outcomes {
					get := client.get(fmt.Sprint("http://far/?failFirst=1&delay=1s&id=", lastTry.Add(1)))
					together.Go(func() { outcomes[i] = get() })
				}
				together.Wait()
				if retried := len(slices.DeleteFunc(outcomes, func(o outcome) bool { return !o.ok() })); retried != want {
					return fmt.Errorf("%d requests succeeded, want %d", retried, want)
				}
				return nil
			})
		}
		setPolicy("loadBalancer: {simple: RANDOM}")
		expectRetried(3)
		setPolicy("retryBudget: {percent: 10, minRetryConcurrency: 1}")
		expectRetried(1)
		setPolicy("retryBudget: {percent: 10, minRetryConcurrency: 1, budgetInterval: 60s}")
		expectRetried(3)
	})
}
