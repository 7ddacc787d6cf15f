package kubeclient

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const list, newest, watching = "limit=500", "limit=1", "watch=true"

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

func TestRelistsAfterAWatchThatCannotBeResumed(t *testing.T) {
	for name, ending := range map[string][]byte{
		"410":        event(watch.Error, &metav1.Status{Code: http.StatusGone}),
		"500":        event(watch.Error, &metav1.Status{Code: http.StatusInternalServerError}),
		"garbled":    {0, 0, 0, 2, 0x0a, 0x7f},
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

func TestResumesABrokenWatch(t *testing.T) {
	for name, fail := range map[string]func(*call){
		"half frame":  func(c *call) { c.answer(event(watch.Added, pod("x", "6"))[:4]) },
		"bad gateway": func(c *call) { c.refuse(http.StatusBadGateway, "") },
		"starting":    func(c *call) { c.refuse(http.StatusServiceUnavailable, "") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.watchPods()
			s.expect(list).answer(podList("5", "", "a"))
			fail(s.expect(watching))
			s.expect(watching, "resourceVersion=5").send(event(watch.Added, pod("b", "6")))
			s.expect(newest).answer(podList("6", "more", "a"))
			s.expectUpdates("+a complete", "+b")
			s.awaitGood()
		})
	}
}

func TestRelistsAClusterThatWentBack(t *testing.T) {
	s := newScript(t)
	s.watchPods()
	s.expect(list).answer(podList("10", "", "a"))
	s.expect(watching).refuse(http.StatusBadGateway, "")
	s.expect(watching, "resourceVersion=10").send()
	s.expect(newest).answer(podList("9", "", "b"))
	s.expect(list).answer(podList("9", "", "b"))
	s.expectUpdates("+a complete", "+b complete")
}

func TestPausesFollowRetryAfterAndGrow(t *testing.T) {
	asking := func(code int, seconds string) error {
		answer := httptest.NewRecorder()
		answer.Header().Set("Retry-After", seconds)
		answer.WriteHeader(code)
		response := answer.Result()
		defer response.Body.Close()
		return refusal(response)
	}
	for failure, want := range map[error]time.Duration{
		asking(http.StatusTooManyRequests, "7"):      7 * time.Second,
		asking(http.StatusServiceUnavailable, "5"):   5 * time.Second,
		asking(http.StatusTooManyRequests, "999999"): maxRetryAfter,
		asking(http.StatusTooManyRequests, "soon"):   firstBusyBackoff,
		newStatusError(&metav1.Status{Code: http.StatusTooManyRequests, Details: &metav1.StatusDetails{RetryAfterSeconds: 9}}): 9 * time.Second,
	} {
		if got := new(backoff).next(failure); got < want || got >= 2*want {
			t.Errorf("after %v: a pause of %v, want %v", failure, got, want)
		}
	}
	var pause backoff
	for range 20 {
		pause.next(errNoAnswer)
	}
	if got := pause.next(errNoAnswer); got < maxBackoff || got >= 2*maxBackoff {
		t.Errorf("a long outage gives a pause of %v", got)
	}
}

func TestTheEndOfAnOutageEndsTheBackoff(t *testing.T) {
	client := newScript(t).client
	w := &watcher[string]{client: client, pause: backoff{wait.Backoff{Duration: maxBackoff}}, recovered: client.recovery.next()}
	client.recovery.fire()
	w.awaitRetry(t.Context(), errNoAnswer)
	if w.pause != (backoff{}) {
		t.Errorf("the backoff is still %v", w.pause)
	}
}

func TestUnansweredRequestsAreGivenUp(t *testing.T) {
	s := newScript(t, func(t *timing) { t.request = 500 * time.Millisecond })
	s.watchPods()
	s.expect(list)
	s.expect(list).answer(podList("5", "", "a"))
	s.expect(watching)
	s.expect(watching)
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
	s.expect(watching, "resourceVersion=5").send()
	s.expect(newest).answer(podList("6", "", "a"))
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
