//go:build interop

package sidecar

import (
	"fmt"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// requestsTo returns calls on new connections and on lasting ones. No client retries a POST by itself.
func (p *pod) requestsTo(t *testing.T, host string) map[string]call {
	t.Helper()
	channel, err := p.channel(host + ":7070")
	lab.Must(t, err)
	kept := p.client()
	t.Cleanup(func() {
		channel.Close()
		kept.CloseIdleConnections()
	})
	return map[string]call{
		"HTTP on new connections": p.send(http.MethodPost, "http://"+host+"/", "body"),
		"HTTP on one connection":  sendWith(kept, http.MethodPost, "http://"+host+"/", "body"),
		"gRPC":                    grpcOn(channel),
		"TCP on new connections":  p.tcp(host + ":9000"),
	}
}

// awaitClustersWithout waits until no line of Envoy's page of clusters matches a regular expression.
func (p *pod) awaitClustersWithout(t *testing.T, pattern string) {
	t.Helper()
	line := regexp.MustCompile(".*" + pattern + ".*")
	lab.Eventually(t, func() error {
		if left := line.FindAllString(p.admin(t, "/clusters"), -1); left != nil {
			return fmt.Errorf("%s still has %q", p.Name, left)
		}
		return nil
	})
}

// The steps share their pods, and each starts from what the last one left.
func TestNoRequestFails(t *testing.T) {
	s := newScene(t)
	s.service("web")
	pods := s.start(podSpec{Name: "client"}, version("v1"), version("v2"), podSpec{Name: "plain", Unmeshed: true})
	client, v1, v2, plain := pods[0], pods[1], pods[2], pods[3]
	get := client.get("http://web/")
	step := func(name string, change func(*testing.T, *load)) {
		t.Run(name, func(t *testing.T) {
			l := startLoad(t, client.requestsTo(t, "web"))
			change(t, l)
			l.await(10)
		})
	}
	routeTo := func(destinations string) {
		s.istio("VirtualService", "web", "{hosts: [web], http: [{route: [%[1]s]}], tcp: [{route: [%[1]s]}]}", destinations)
	}

	step("a traffic shift", func(t *testing.T, l *load) {
		// Each new subset is routed to at once, and the old one is taken away as soon as no route names it.
		for i, next := range []string{"v1", "v2", "v1", "v2"} {
			s.istio("DestinationRule", "web", "{host: web, subsets: [{name: s%d, labels: {version: %s}}, {name: s%d, labels: {version: %s}}]}",
				i, map[string]string{"v1": "v2", "v2": "v1"}[next], i+1, next)
			routeTo(fmt.Sprintf("{destination: {host: web, subset: s%d}, weight: 50}, {destination: {host: web, subset: s%d}, weight: 50}", i, i+1))
			l.await(3)
			routeTo(fmt.Sprintf("{destination: {host: web, subset: s%d}}", i+1))
			expect(t, get, answeredBy(next))
		}
		s.Delete("VirtualService", "web")
		s.Delete("DestinationRule", "web")
		expect(t, get, answeredBy("v1", "v2"))
		client.awaitClustersWithout(t, `\|s\d\|web\.`+s.Name+`\..*::added_via_api`)
	})
	step("PERMISSIVE to STRICT", func(t *testing.T, _ *load) {
		for _, server := range []*pod{v1, v2} {
			expect(t, plain.tcp(server.Addr(9000)), answered)
		}
		s.peerAuthentication("STRICT")
		for _, server := range []*pod{v1, v2} {
			expect(t, plain.tcp(server.Addr(9000)), refused)
		}
	})
	step("a rolling update", func(t *testing.T, l *load) {
		for i, old := range []*pod{v1, v2} {
			s.start(version(fmt.Sprint("v", i+3)))
			old.BeginDeletion()
			// This stands for the preStop sleep that an application needs in any cluster, if it is to miss no request.
			client.awaitClustersWithout(t, `\|\|web\..*::\[?`+regexp.QuoteMeta(old.IP.String())+`\]?:\d+::health_flags::healthy`)
			l.await(3)
			old.expectAllAccepted(t)
			lab.Must(t, old.Delete())
		}
		expect(t, get, answeredBy("v3", "v4"))
	})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		step("pilotd is "+signal.String(), func(t *testing.T, l *load) {
			conn, err := client.Dial(t.Context(), "tcp", "web:9000")
			lab.Must(t, err)
			defer conn.Close()
			lasting := talkOn(conn, "still there?\n")
			expectOf(t, 1, lasting, answered)
			listenerChanges := `^listener_manager\.listener_(modified|removed|in_place_updated)$`
			before := client.stat(t, listenerChanges)

			start := stopPilotd(t, signal)
			l.await(10)
			// A change made meanwhile shows when the sidecar is back in touch.
			s.istio("VirtualService", "web", "{hosts: [web], http: [{route: [{destination: {host: web}}], headers: {request: {set: {x-signal: %s}}}}]}", signal)
			start()
			expect(t, get, sawHeader("x-signal", signal.String()))
			if got := lasting(); !got.ok() {
				t.Errorf("the lasting TCP connection: %s", got)
			}
			if changes := client.stat(t, listenerChanges) - before; changes > 0 {
				t.Errorf("the restart changed listeners %d times, which drains their connections", changes)
			}
		})
	}
}
