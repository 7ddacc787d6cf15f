package ads

import (
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestOnlyChangesAreSent(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Endpoint, "a=1", "b=1", "c=1")
		c.subscribe(Endpoint, "a", "b", "a")
		c.expect(Endpoint, "a=1", "b=1")
		w.set(Endpoint, "a=1", "c=2")
		c.expectSilence()
		w.set(Endpoint, "b=2")
		c.expect(Endpoint, "b=2")
	})
}

func TestChangesCoalesceBehindAnUnansweredResponse(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Endpoint, "a=1", "b=1")
		c.subscribe(Endpoint, "a", "b")
		c.peek(Endpoint, "a=1", "b=1")
		w.set(Endpoint, "a=2", "b=2", "a=3", "b=1")
		c.expectSilence()
		c.ack(Endpoint)
		c.expect(Endpoint, "a=3")
	})
}

func TestChangesPutTogetherShareAResponse(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		w.set(Cluster, "a=1", "b=1")
		c.subscribe(Cluster, "a", "b")
		c.expect(Cluster, "a=1", "b=1")
		c.expectSilence()
		stream := w.server.openStreams()[0]
		if stream.Together(func() { w.set(Cluster, "a=1") }) {
			t.Error("a response is due for no change")
		}
		stream.Together(func() {
			w.set(Cluster, "a=2")
			if r, _ := stream.next(); r != nil {
				t.Error("the sender could take half of the changes")
			}
			w.set(Cluster, "b=2")
		})
		c.expect(Cluster, "a=2", "b=2")
	})
}

// Repeats of a list are skipped, and the number that tells lists apart is a byte.
func TestADropCountsAfterAnyNumberOfRepeats(t *testing.T) {
	w := newWorld(t, time.Minute)
	w.set(Endpoint, "a=1", "b=1")
	for _, repeats := range []int{0, 254, 255, 256} {
		c := w.connect(false)
		c.subscribe(Endpoint, "a", "b")
		c.peek(Endpoint, "a=1", "b=1")
		for range repeats {
			c.subscribe(Endpoint, "b", "a")
		}
		c.subscribe(Endpoint, "a", "a")
		c.expectSilence()
		c.subscribe(Endpoint, "a", "b")
		c.expect(Endpoint, "b=1")
	}
}

func TestANodeThatCannotBeReadIsRefused(t *testing.T) {
	c := newWorld(t, time.Minute).connect(false)
	c.node.ProtoReflect().SetUnknown([]byte("\x0a\x01\xff")) // An id that is not UTF-8.
	c.subscribe(Cluster, "a")
	if _, _, err := c.receive(); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "node") {
		t.Errorf("got %v", err)
	}
}

func TestRejectedContentIsNotSentAgain(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		w.set(Cluster, "a=bad")
		c.subscribe(Cluster, "a")
		c.peek(Cluster, "a=bad")
		c.send(Cluster, c.nonces[Cluster], "no good", "a")
		c.expectSilence()
		if got := w.server.Status()[0].Rejections["cds"]; got != "no good" {
			t.Errorf("status shows rejection %q", got)
		}
		w.set(Cluster, "a=good")
		c.expect(Cluster, "a=good")
		c.expectSilence()
		if got := w.server.Status()[0].Rejections; len(got) > 0 {
			t.Errorf("after an ACK, status still shows %v", got)
		}
	})
}

func TestNamesInARejectionCount(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Endpoint, "a=1", "b=1")
		c.subscribe(Endpoint, "a")
		c.peek(Endpoint, "a=1")
		c.send(Endpoint, c.nonces[Endpoint], "no good", "a", "b")
		c.expect(Endpoint, "b=1")
	})
}

func TestANameThatReturnsIsSentAgain(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Endpoint, "a=1", "b=1")
		c.subscribe(Endpoint, "a", "b")
		c.expect(Endpoint, "a=1", "b=1")
		c.subscribe(Endpoint, "a")
		c.subscribe(Endpoint, "a", "b")
		c.expect(Endpoint, "b=1")
	})
}

func TestAnEmptyListAfterNamesIsNoWildcard(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Listener, "a=1", "b=1")
		c.subscribe(Listener, "a")
		c.expect(Listener, "a=1")
		c.subscribe(Listener)
		c.expectSilence()
		w.set(Listener, "a=2", "b=2")
		c.expectSilence()
		c.subscribe(Listener, "a")
		c.expect(Listener, "a=2")
	})
}

func TestAWildcardIsAnsweredEvenIfEmpty(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		c.subscribe(Cluster)
		c.expect(Cluster)
		w.set(Cluster, "a=1")
		c.expect(Cluster, "a=1")
		w.set(Cluster, "a")
		if c.delta {
			c.expect(Cluster, "-a")
		} else {
			c.expect(Cluster)
		}
	})
}

func TestAMissingNameIsAnsweredAndRemembered(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Endpoint, "a=1")
		c.subscribe(Endpoint, "a", "b")
		if c.delta {
			c.expect(Endpoint, "-b", "a=1")
		} else {
			c.expect(Endpoint, "a=1", "b=")
		}
		w.set(Endpoint, "b=1")
		c.expect(Endpoint, "b=1")
	})
}

func TestEndpointsFollowAClusterThatWarms(t *testing.T) {
	bothForms(t, func(_ *testing.T, w *world, c *client) {
		w.set(Cluster, "warm=1")
		w.set(Endpoint, "warm=1", "other=1")
		// After a reconnect Envoy may ask for endpoints first.
		c.subscribe(Endpoint, "warm", "other")
		c.expect(Endpoint, "other=1", "warm=1")
		c.subscribe(Cluster)
		c.peek(Cluster, "warm=1")
		c.expect(Endpoint, "warm=1") // Envoy answers CDS only once it has warmed.
		c.ack(Cluster)
		w.set(Cluster, "warm=2")
		c.expect(Cluster, "warm=2")
		c.expect(Endpoint, "warm=1")
		c.expectSilence()
	})
}

func TestVersionsComeFromContent(t *testing.T) {
	bothForms(t, func(t *testing.T, w *world, c *client) {
		w.set(Cluster, "a=old")
		c.subscribe(Cluster, "a")
		c.expect(Cluster, "a=old")
		w.set(Cluster, "a=new")
		c.expect(Cluster, "a=new")

		replica := newWorld(t, time.Minute)
		replica.set(Cluster, "a=new")
		other := replica.connect(c.delta)
		other.subscribe(Cluster, "a")
		other.expect(Cluster, "a=new")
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
			w.set(Endpoint, name+"="+content)
		}
		c.subscribe(Endpoint, names...)
		for received := 0; received < len(names); c.ack(Endpoint) {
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
	w.set(Listener, "inbound=1", "outbound=1", "other=1")
	c.subscribe(Listener, "inbound")
	c.expect(Listener, "inbound=1")
	c.subscribe(Listener, "inbound", "outbound", "unknown")
	c.expect(Listener, "inbound=1", "outbound=1")
	w.set(Listener, "outbound")
	c.expect(Listener, "inbound=1")
	c.subscribe(Listener, "inbound", "*")
	c.expect(Listener, "inbound=1", "other=1")
}

func TestSotWEmptiesWhatItCannotDelete(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(false)
	for _, typ := range []Type{Endpoint, Route} {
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
	w.set(Endpoint, "a=1", "b=1")
	c.subscribe(Endpoint, "a", "b")
	c.expect(Endpoint, "a=1", "b=1")
	stale := c.nonces[Endpoint]
	w.set(Endpoint, "a=2")
	c.peek(Endpoint, "a=2")
	c.send(Endpoint, stale, "", "a")
	c.send(Endpoint, stale, "", "a", "b")
	c.expectSilence()
	c.ack(Endpoint)
	c.expect(Endpoint, "b=1")
}

func TestDeltaSubscriptionsCountWithAStaleNonce(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(Endpoint, "a=1", "b=1")
	c.subscribe(Endpoint, "a")
	c.peek(Endpoint, "a=1")
	c.send(Endpoint, "stale", "", "a", "b")
	c.expect(Endpoint, "b=1")
}

func TestDeltaSubscribingAgainResends(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(Endpoint, "a=1")
	c.subscribe(Endpoint, "a")
	c.expect(Endpoint, "a=1")
	c.names[Endpoint] = []string{"never-subscribed"}
	c.subscribe(Endpoint, "a")
	c.expect(Endpoint, "a=1")
}

func TestDeltaUnsubscribingUnderAWildcardIsAnswered(t *testing.T) {
	w := newWorld(t, time.Minute)
	c := w.connect(true)
	w.set(Cluster, "a=1")
	c.subscribe(Cluster, "*", "a", "b")
	c.expect(Cluster, "-b", "a=1")
	c.subscribe(Cluster, "*")
	c.expect(Cluster, "-b", "a=1")
	c.subscribe(Cluster)
	c.expectSilence()
	w.set(Cluster, "a=2")
	c.expectSilence()
}

func TestDeltaResumesFromInitialVersions(t *testing.T) {
	w := newWorld(t, time.Minute)
	before := w.connect(true)
	w.set(Cluster, "gone=1", "same=1", "warm=1")
	w.set(Endpoint, "same=1", "warm=1")
	before.subscribe(Cluster)
	before.expect(Cluster, "gone=1", "same=1", "warm=1")
	w.set(Cluster, "gone", "warm=2")

	// The endpoints happen to have the clusters' content, and so their versions.
	held := before.versions
	held["foreign"] = "2026-01-01/7"
	c := w.connect(true)
	must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{Node: c.node, TypeUrl: Cluster.URL(), InitialResourceVersions: held}))
	c.expect(Cluster, "-foreign", "-gone", "warm=2")
	must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{
		TypeUrl: Endpoint.URL(), ResourceNamesSubscribe: []string{"same", "warm"}, InitialResourceVersions: held,
	}))
	c.expect(Endpoint, "warm=1")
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
		"must carry the node": {TypeUrl: Cluster.URL()},
		"must set type_url":   {Node: node},
		"at most 1024 bytes":  {Node: node, TypeUrl: Cluster.URL(), ResourceNames: []string{strings.Repeat("x", 1025)}},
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
	w.set(Endpoint, "a=1")
	c.subscribe(Endpoint, "a", "never")
	c.expect(Endpoint, "-never", "a=1")
	w.set(Endpoint, "a")
	c.expect(Endpoint, "a=")
	c.expect(Endpoint, "-a")
	c.expectSilence()
}
