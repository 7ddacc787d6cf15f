package lab

import (
	"cmp"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
)

// Links is several relays that break together.
type Links []*Relay

// Cut cuts every link.
func (l Links) Cut() { l.set(linkCut) }

// Hang hangs every link.
func (l Links) Hang() { l.set(linkHung) }

// Restore restores every link.
func (l Links) Restore() { l.set(linkUp) }

func (l Links) set(state linkState) {
	for _, relay := range l {
		relay.set(state)
	}
}

// linkPeers puts relays on the way to a member's peer port: one for all that
// reaches it, and one for each sender. Raft messages flow both ways on a
// connection, so a member is cut off only if those that it dials are cut too.
func (c *EtcdCluster) linkPeers(to *EtcdMember) {
	bySender := map[string]string{}
	for _, from := range c.Members {
		if from != to {
			relay := StartRelay(c.t, to.peerListen)
			from.Peers, bySender[from.peerURL] = append(from.Peers, relay), relay.Addr
		}
	}
	router := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", cmp.Or(bySender[r.In.Header.Get("X-PeerURLs")], to.peerListen)
		},
		Transport: plainHTTP.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	c.t.Cleanup(router.Close)
	to.Peers = append(to.Peers, StartRelayAt(c.t, strings.TrimPrefix(to.peerURL, "http://"), router.Listener.Addr().String()))
}
