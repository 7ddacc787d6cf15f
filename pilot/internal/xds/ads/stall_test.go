package ads

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestAClientThatStopsReadingDelaysNobody(t *testing.T) {
	w := newWorld(t, time.Minute)
	stalled, reader := w.connect(false), w.connect(false)
	padding := strings.Repeat("x", 1<<18) // more than flow control lets through
	w.set(xds.Endpoint, "a=0"+padding)
	w.set(xds.Cluster, "a=0"+padding)
	stalled.subscribe(xds.Cluster, "a")
	stalled.subscribe(xds.Endpoint, "a")
	reader.subscribe(xds.Endpoint, "a")
	reader.expect(xds.Endpoint, "a=0"+padding)
	for i := range 1000 {
		setting := fmt.Sprint("a=", i)
		w.set(xds.Endpoint, setting)
		reader.expect(xds.Endpoint, setting)
	}
	for _, s := range w.server.openStreams() {
		s.mu.Lock()
		if queued := len(s.watches[xds.Endpoint].queue); queued > 1 {
			t.Errorf("%d entries are queued for one subscription", queued)
		}
		s.mu.Unlock()
	}
}

func TestAClientThatStopsReadingLosesItsConnection(t *testing.T) {
	w := newWorld(t, 200*time.Millisecond)
	conn := w.dial()
	c := w.connectOn(conn, false)
	for _, typ := range []xds.Type{xds.Cluster, xds.Endpoint, xds.Listener} {
		w.set(typ, "a="+strings.Repeat("x", 1<<20))
	}
	for _, typ := range []xds.Type{xds.Cluster, xds.Endpoint, xds.Listener} {
		c.subscribe(typ, "a")
	}
	eventually(t, "the connection and the session close", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return conn.GetState() != connectivity.Ready && len(w.sessions) == 0 && len(w.server.Status()) == 0
	})
}

func TestAStalledStreamSparesTheOthersOnItsConnection(t *testing.T) {
	w := newWorld(t, time.Second)
	conn := w.dial()
	stalled, healthy := w.connectOn(conn, false), w.connectOn(conn, false)
	healthy.expectSilence()
	stalled.subscribe(xds.Cluster)
	stalled.peek(xds.Cluster)
	if _, _, err := stalled.receive(); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "answer to a cds response") {
		t.Fatalf("the stalled stream ended with %v", err)
	}
	time.Sleep(closeGrace + closeGrace/4)
	healthy.expectSilence()
}

func TestAStreamThatAsksForNothingIsClosed(t *testing.T) {
	c := newWorld(t, 50*time.Millisecond).connect(true)
	if _, _, err := c.receive(); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "a first request") {
		t.Fatalf("the stream ended with %v", err)
	}
}

func TestCloseEndsStreamsAndRefusesNewOnes(t *testing.T) {
	w := newWorld(t, time.Minute)
	open := w.connect(false)
	open.expectSilence()
	w.server.Close(0)
	for _, c := range []*client{open, w.connect(false)} {
		if _, _, err := c.receive(); status.Code(err) != codes.Unavailable {
			t.Errorf("the stream ended with %v", err)
		}
	}
}
