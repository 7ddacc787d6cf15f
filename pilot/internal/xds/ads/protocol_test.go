package ads

import (
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestOnlyChangesAreSent(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Endpoint, "a=1", "b=1", "c=1")
		c.subscribe(xds.Endpoint, "a", "b", "a")
		c.expect(xds.Endpoint, "a=1", "b=1")
		w.set(xds.Endpoint, "a=1", "c=2")
		c.expectSilence()
		w.set(xds.Endpoint, "b=2")
		c.expect(xds.Endpoint, "b=2")
	})
}

func TestChangesCoalesceBehindAnUnansweredResponse(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Endpoint, "a=1", "b=1")
		c.subscribe(xds.Endpoint, "a", "b")
		c.peek(xds.Endpoint, "a=1", "b=1")
		w.set(xds.Endpoint, "a=2", "b=2", "a=3", "b=1")
		c.expectSilence()
		c.ack(xds.Endpoint)
		c.expect(xds.Endpoint, "a=3")
	})
}

func TestChangesPutTogetherShareAResponse(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		w.set(xds.Cluster, "a=1", "b=1")
		c.subscribe(xds.Cluster, "a", "b")
		c.expect(xds.Cluster, "a=1", "b=1")
		c.expectSilence()
		stream := w.server.openStreams()[0]
		if stream.Batch(func() { w.set(xds.Cluster, "a=1") }) {
			t.Error("a response is due for no change")
		}
		stream.Batch(func() {
			w.set(xds.Cluster, "a=2")
			if r, _ := stream.next(); r != nil {
				t.Error("the sender could take half of the changes")
			}
			w.set(xds.Cluster, "b=2")
		})
		c.expect(xds.Cluster, "a=2", "b=2")
	})
}

// Repeats of a list are skipped, and the number that tells lists apart is a byte.
func TestADropCountsAfterAnyNumberOfRepeats(t *testing.T) {
	w := newWorld(t, time.Minute)
	w.set(xds.Endpoint, "a=1", "b=1")
	for _, repeats := range []int{0, 254, 255, 256} {
		c := w.connect(false)
		c.subscribe(xds.Endpoint, "a", "b")
		c.peek(xds.Endpoint, "a=1", "b=1")
		for range repeats {
			c.subscribe(xds.Endpoint, "b", "a")
		}
		c.subscribe(xds.Endpoint, "a", "a")
		c.expectSilence()
		c.subscribe(xds.Endpoint, "a", "b")
		c.expect(xds.Endpoint, "b=1")
	}
}

func TestANodeThatCannotBeReadIsRefused(t *testing.T) {
	c := newWorld(t, time.Minute).connect(false)
	c.node.ProtoReflect().SetUnknown([]byte("\x0a\x01\xff")) // An id that is not UTF-8.
	c.subscribe(xds.Cluster, "a")
	if _, _, err := c.receive(); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "node") {
		t.Errorf("got %v", err)
	}
}

func TestRejectedContentIsNotSentAgain(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		w.set(xds.Cluster, "a=bad")
		c.subscribe(xds.Cluster, "a")
		c.peek(xds.Cluster, "a=bad")
		c.send(xds.Cluster, c.nonces[xds.Cluster], "no good", "a")
		c.expectSilence()
		if got := w.server.Status()[0].Rejections["cds"]; got != "no good" {
			t.Errorf("status shows rejection %q", got)
		}
		w.set(xds.Cluster, "a=good")
		c.expect(xds.Cluster, "a=good")
		c.expectSilence()
		if got := w.server.Status()[0].Rejections; len(got) > 0 {
			t.Errorf("after an ACK, status still shows %v", got)
		}
	})
}

func TestNamesInARejectionCount(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Endpoint, "a=1", "b=1")
		c.subscribe(xds.Endpoint, "a")
		c.peek(xds.Endpoint, "a=1")
		c.send(xds.Endpoint, c.nonces[xds.Endpoint], "no good", "a", "b")
		c.expect(xds.Endpoint, "b=1")
	})
}

func TestANameThatReturnsIsSentAgain(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Endpoint, "a=1", "b=1")
		c.subscribe(xds.Endpoint, "a", "b")
		c.expect(xds.Endpoint, "a=1", "b=1")
		c.subscribe(xds.Endpoint, "a")
		c.subscribe(xds.Endpoint, "a", "b")
		c.expect(xds.Endpoint, "b=1")
	})
}

func TestAnEmptyListAfterNamesIsNoWildcard(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Listener, "a=1", "b=1")
		c.subscribe(xds.Listener, "a")
		c.expect(xds.Listener, "a=1")
		c.subscribe(xds.Listener)
		c.expectSilence()
		w.set(xds.Listener, "a=2", "b=2")
		c.expectSilence()
		c.subscribe(xds.Listener, "a")
		c.expect(xds.Listener, "a=2")
	})
}

func TestAWildcardIsAnsweredEvenIfEmpty(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		c.subscribe(xds.Cluster)
		c.expect(xds.Cluster)
		w.set(xds.Cluster, "a=1")
		c.expect(xds.Cluster, "a=1")
		w.set(xds.Cluster, "a")
		if c.delta {
			c.expect(xds.Cluster, "-a")
		} else {
			c.expect(xds.Cluster)
		}
	})
}

func TestAMissingNameIsAnsweredAndRemembered(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Endpoint, "a=1")
		c.subscribe(xds.Endpoint, "a", "b")
		if c.delta {
			c.expect(xds.Endpoint, "-b", "a=1")
		} else {
			c.expect(xds.Endpoint, "a=1", "b=")
		}
		w.set(xds.Endpoint, "b=1")
		c.expect(xds.Endpoint, "b=1")
	})
}

func TestEndpointsFollowAClusterThatWarms(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(xds.Cluster, "warm=1")
		w.set(xds.Endpoint, "warm=1", "other=1")
		// After a reconnect Envoy may ask for endpoints first.
		c.subscribe(xds.Endpoint, "warm", "other")
		c.expect(xds.Endpoint, "other=1", "warm=1")
		c.subscribe(xds.Cluster)
		c.peek(xds.Cluster, "warm=1")
		c.expect(xds.Endpoint, "warm=1") // Envoy answers CDS only once it has warmed.
		c.ack(xds.Cluster)
		w.set(xds.Cluster, "warm=2")
		c.expect(xds.Cluster, "warm=2")
		c.expect(xds.Endpoint, "warm=1")
		c.expectSilence()
	})
}

func TestVersionsComeFromContent(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		w.set(xds.Cluster, "a=old")
		c.subscribe(xds.Cluster, "a")
		c.expect(xds.Cluster, "a=old")
		w.set(xds.Cluster, "a=new")
		c.expect(xds.Cluster, "a=new")

		replica := newWorld(t, time.Minute)
		replica.set(xds.Cluster, "a=new")
		other := replica.connect(c.delta)
		other.subscribe(xds.Cluster, "a")
		other.expect(xds.Cluster, "a=new")
		for key, want := range c.versions {
			if got := other.versions[key]; got != want || got == "" {
				t.Errorf("%s has version %q on one replica and %q on the other", key, want, got)
			}
		}
	})
}

func TestLargeAnswersAreSplit(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		content := strings.Repeat("x", 1<<20)
		names := []string{"a", "b", "c", "d", "e"}
		for _, name := range names {
			w.set(xds.Endpoint, name+"="+content)
		}
		c.subscribe(xds.Endpoint, names...)
		for received := 0; received < len(names); c.ack(xds.Endpoint) {
			_, items, err := c.receive() // The client refuses more than 4 MiB.
			must(t, err)
			received += len(items)
		}
		c.expectSilence()
	})
}

func TestSotWListenersAndClustersAreSentWhole(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(false)
	w.set(xds.Listener, "inbound=1", "outbound=1", "other=1")
	c.subscribe(xds.Listener, "inbound")
	c.expect(xds.Listener, "inbound=1")
	c.subscribe(xds.Listener, "inbound", "outbound", "unknown")
	c.expect(xds.Listener, "inbound=1", "outbound=1")
	w.set(xds.Listener, "outbound")
	c.expect(xds.Listener, "inbound=1")
	c.subscribe(xds.Listener, "inbound", "*")
	c.expect(xds.Listener, "inbound=1", "other=1")
}

func TestSotWEmptiesWhatItCannotDelete(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(false)
	for _, typ := range []xds.Type{xds.Endpoint, xds.Route} {
		w.set(typ, "a=1")
		c.subscribe(typ, "a")
		c.expect(typ, "a=1")
		w.set(typ, "a")
		c.expect(typ, "a=")
	}
}

func TestSotWStaleNonceIsNotAnsweredButItsNamesCount(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(false)
	w.set(xds.Endpoint, "a=1", "b=1")
	c.subscribe(xds.Endpoint, "a", "b")
	c.expect(xds.Endpoint, "a=1", "b=1")
	stale := c.nonces[xds.Endpoint]
	w.set(xds.Endpoint, "a=2")
	c.peek(xds.Endpoint, "a=2")
	c.send(xds.Endpoint, stale, "", "a")
	c.send(xds.Endpoint, stale, "", "a", "b")
	c.expectSilence()
	c.ack(xds.Endpoint)
	c.expect(xds.Endpoint, "b=1")
}

func TestDeltaSubscriptionsCountWithAStaleNonce(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(xds.Endpoint, "a=1", "b=1")
	c.subscribe(xds.Endpoint, "a")
	c.peek(xds.Endpoint, "a=1")
	c.send(xds.Endpoint, "stale", "", "a", "b")
	c.expect(xds.Endpoint, "b=1")
}

func TestDeltaSubscribingAgainResends(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(xds.Endpoint, "a=1")
	c.subscribe(xds.Endpoint, "a")
	c.expect(xds.Endpoint, "a=1")
	c.names[xds.Endpoint] = []string{"never-subscribed"}
	c.subscribe(xds.Endpoint, "a")
	c.expect(xds.Endpoint, "a=1")
}

func TestDeltaUnsubscribingUnderAWildcardIsAnswered(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(xds.Cluster, "a=1")
	c.subscribe(xds.Cluster, "*", "a", "b")
	c.expect(xds.Cluster, "-b", "a=1")
	c.subscribe(xds.Cluster, "*")
	c.expect(xds.Cluster, "-b", "a=1")
	c.subscribe(xds.Cluster)
	c.expectSilence()
	w.set(xds.Cluster, "a=2")
	c.expectSilence()
}

func TestDeltaResumesFromInitialVersions(t *testing.T) {
	w := newWorld(t, time.Minute)
	before := w.connect(true)
	w.set(xds.Cluster, "gone=1", "same=1", "warm=1")
	w.set(xds.Endpoint, "same=1", "warm=1")
	before.subscribe(xds.Cluster)
	before.expect(xds.Cluster, "gone=1", "same=1", "warm=1")
	w.set(xds.Cluster, "gone", "warm=2")

	// The endpoints happen to have the clusters' content, and so their versions.
	held := before.versions
	held["foreign"] = "2026-01-01/7"
	c := w.connect(true)
	must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{Node: c.node, TypeUrl: xds.Cluster.URL(), InitialResourceVersions: held}))
	c.expect(xds.Cluster, "-foreign", "-gone", "warm=2")
	must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{
		TypeUrl: xds.Endpoint.URL(), ResourceNamesSubscribe: []string{"same", "warm"}, InitialResourceVersions: held,
	}))
	c.expect(xds.Endpoint, "warm=1")
	c.expectSilence()
}

func TestUnknownTypesAreIgnoredEvenBeforeTheNode(t *testing.T) {
	c := newWorld(t, time.Minute).connect(false)
	must(t, c.stream.SendMsg(&discoveryv3.DiscoveryRequest{TypeUrl: "type.googleapis.com/istio.v1.HealthInformation"}))
	c.expectSilence()
}

func TestBadRequestsEndTheStreamWithTheCause(t *testing.T) {
	node := &corev3.Node{Id: "test"}
	for cause, request := range map[string]*discoveryv3.DiscoveryRequest{
		"must carry the node": {TypeUrl: xds.Cluster.URL()},
		"must set type_url":   {Node: node},
		"at most 1024 bytes":  {Node: node, TypeUrl: xds.Cluster.URL(), ResourceNames: []string{strings.Repeat("x", 1025)}},
	} {
		c := newWorld(t, time.Minute).connect(false)
		must(t, c.stream.SendMsg(request))
		if _, _, err := c.receive(); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want INVALID_ARGUMENT with %q", err, cause)
		}
	}
}

func TestDeltaEmptiesEndpointsBeforeItRemovesThem(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(xds.Endpoint, "a=1")
	c.subscribe(xds.Endpoint, "a", "never")
	c.expect(xds.Endpoint, "-never", "a=1")
	w.set(xds.Endpoint, "a")
	c.expect(xds.Endpoint, "a=")
	c.expect(xds.Endpoint, "-a")
	c.expectSilence()
}
