package kubeclient

import (
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const list, watching = "limit=500", "watch=true"

func TestListsInPagesThenResumesFromBookmark(t *testing.T) {
	s := newScript(t)
	s.watchPods()
	s.expect("/api/v1/namespaces/shop/pods?fieldSelector=f&labelSelector=app&limit=500").answer(podList("5", "next", "a"))
	s.expect(list, "continue=next").answer(podList("5", "", "b"))
	s.expect(watching).refuse(http.StatusTooManyRequests, "storage is (re)initializing")
	s.expect(watching, "resourceVersion=5", "allowWatchBookmarks=true", "labelSelector=app", "timeoutSeconds=").
		answer(event(watch.Added, pod("c", "6")), event(watch.Deleted, pod("a", "7")), event(watch.Bookmark, pod("", "9")))
	s.expect(watching, "resourceVersion=9").send(event(watch.Modified, pod("b", "10")))
	s.expectUpdates("+a +b complete", "+c", "-a", "+b")
	s.awaitGood()
	if s.logged("WARN") > 0 {
		t.Error("routine traffic was logged as a failure")
	}
}

func TestFailedListingDeliversNothing(t *testing.T) {
	for name, fail := range map[string]func(*call){
		"expired page": func(c *call) { c.refuse(http.StatusGone, "too old") },
		"login page":   func(c *call) { c.answer([]byte("<html>")) },
		"cut short":    func(c *call) { c.answer(podList("5", "", "b")[:12]) },
		"not a list":   func(c *call) { c.answer(envelope(&metav1.Status{})) },
		"redirect":     func(c *call) { c.Header().Set("Location", "/elsewhere"); c.refuse(http.StatusFound, "") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.watchPods()
			s.expect(list).answer(podList("5", "next", "a"))
			fail(s.expect("continue=next"))
			s.expect("pods?fieldSelector").answer(podList("6", "", "c"))
			s.expectUpdates("+c complete")
		})
	}
}

func TestRelistsAfterABrokenWatch(t *testing.T) {
	for name, ending := range map[string][]byte{
		"410":        event(watch.Error, &metav1.Status{Code: http.StatusGone}),
		"half frame": event(watch.Added, pod("x", "6"))[:4],
		"huge frame": {0xff, 0xff, 0xff, 0xff},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.watchPods()
			s.expect(list).answer(podList("5", "", "a"))
			s.expect(watching).answer(ending)
			s.expect(list).answer(podList("8", "", "b"))
			s.expect(watching, "resourceVersion=8")
			s.expectUpdates("+a complete", "+b complete")
		})
	}
}

func TestUnansweredRequestsAreGivenUp(t *testing.T) {
	s := newScript(t, func(t *timing) { t.request = 500 * time.Millisecond })
	s.watchPods()
	s.expect(list)
	s.expect(list).answer(podList("5", "", "a"))
	s.expect(watching)
	s.expect(list)
	s.awaitError("watch: no answer")
}

func TestForbiddenWatchIsLoggedOnce(t *testing.T) {
	s := newScript(t)
	s.watchPods()
	for range 3 {
		s.expect(list).answer(podList("5", "", "a"))
		s.expect(watching).refuse(http.StatusForbidden, "no role")
	}
	s.awaitError("pods in namespace shop: watch: 403 Forbidden: no role")
	if !s.client.Health().LastCurrent.IsZero() {
		t.Error("a view that never followed changes counts as current")
	}
	s.expect(list).answer(podList("5", "", "a"))
	s.expect(watching).send()
	s.await("the recovery in the log", func() bool { return s.logged("can be read again") == 1 })
	if got := s.logged("403"); got != 1 {
		t.Errorf("the failure was logged %d times", got)
	}
}

func TestHangingConnectionIsDropped(t *testing.T) {
	s := newScript(t, func(t *timing) { t.heartbeatLimit = time.Second })
	s.watchPods()
	s.expect(list).answer(podList("5", "", "a"))
	s.expect(watching).send()
	s.awaitGood()
	first := s.client.Health().LastCurrent
	s.await("a quiet cluster staying current", func() bool { return s.client.Health().LastCurrent.After(first) })

	s.frozen.Store(true)
	s.awaitError("API server: no answer")
	s.frozen.Store(false)
	s.expect(list).answer(podList("6", "", "b"))
	s.expect(watching).send()
	s.awaitGood()
}

func TestCloseClosesConnections(t *testing.T) {
	s := newScript(t)
	s.watchPods()
	s.expect(list).answer(podList("5", "", "a"))
	close(s.expect(watching).done)
	s.client.Close()
	s.await("no open connection", func() bool { return s.connections.Load() == 0 })
}
