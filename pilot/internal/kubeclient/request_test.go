package kubeclient

import (
	"net/http"
	"testing"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

func TestAWriteIsTriedOnceAndItsRefusalToldApart(t *testing.T) {
	s := newScript(t)
	verbose := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(10), textlogger.Output(s))))
	for _, c := range []struct {
		code            int
		mediaType, body string
		is              func(error) bool
	}{
		{http.StatusCreated, "application/json", `{"metadata": {"resourceVersion": "7"}}`, func(err error) bool { return err == nil }},
		{http.StatusConflict, "application/json", `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 409, "message": "taken"}`,
			func(err error) bool { return IsConflict(err) && err.Error() == "409 Conflict: taken" }},
		{http.StatusNotFound, "text/plain", "no such page", IsNotFound},
		{http.StatusForbidden, "text/html", "<p>no</p>", IsForbidden},
		{http.StatusTooManyRequests, "text/plain", "later", IsOutage},
		{http.StatusTemporaryRedirect, "text/plain", "", func(err error) bool { return statusCode(err) == http.StatusTemporaryRedirect }},
	} {
		object, outcome := pod("a", ""), make(chan error, 1)
		go func() {
			outcome <- s.client.Create(verbose, Resource{Version: "v1", Plural: "pods", Namespace: "shop"}, object)
		}()
		call := s.expect("/api/v1/namespaces/shop/pods")
		call.Header().Set("Content-Type", c.mediaType)
		call.Header().Set("Retry-After", "1")
		call.Header().Set("Location", "/elsewhere")
		call.WriteHeader(c.code)
		call.answer([]byte(c.body))
		if err := receive(t, outcome); !c.is(err) || (err == nil) != (object.ResourceVersion == "7") {
			t.Errorf("%d gives the error %v and the version %q", c.code, err, object.ResourceVersion)
		}
	}
	if s.logged("resourceVersion") > 0 {
		t.Error("an object's content is in the log")
	}
}

func TestAnAnswerLeavesAloneWhatTheObjectShared(t *testing.T) {
	s := newScript(t)
	object, shared, outcome := pod("a", ""), new("before"), make(chan error, 1)
	object.Spec.RuntimeClassName = shared
	go func() { outcome <- s.client.Create(t.Context(), Resource{Version: "v1", Plural: "pods"}, object) }()
	call := s.expect("/api/v1/pods")
	call.Header().Set("Content-Type", "application/json")
	call.answer([]byte(`{"spec": {"runtimeClassName": "after"}}`))
	if err := receive(t, outcome); err != nil || *shared != "before" || *object.Spec.RuntimeClassName != "after" {
		t.Errorf("got the error %v, the shared text %q and the object's %q", err, *shared, *object.Spec.RuntimeClassName)
	}
}
