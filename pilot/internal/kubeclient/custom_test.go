package kubeclient

import (
	"context"
	"net/http"
	"testing"
	"time"
)

const oneWidget = `{"metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"a"}}]}`

var widgets = CustomResource{Group: "example.com", Plural: "widgets", Versions: []string{"v2", "v1"}}

func (s *script) watchWidgets() {
	go WatchCustom(context.Background(), s.client, widgets, record[[]byte](s))
}

func (s *script) serveNoVersion() {
	s.t.Helper()
	s.expect("/apis/example.com/v2/widgets", list).refuse(http.StatusNotFound, "")
	s.expect("/apis/example.com/v1/widgets", list).refuse(http.StatusNotFound, "")
}

func TestCRDAppearsLater(t *testing.T) {
	s := newScript(t)
	s.watchWidgets()
	s.serveNoVersion()
	s.expectUpdates("complete")
	s.awaitGood()

	s.expect("/apis/example.com").refuse(http.StatusNotFound, "")
	s.expect("/apis/example.com").answer([]byte(`{"versions":[{"version":"v9"},{"version":"v1"}]}`))
	s.expect("/apis/example.com/v1").answer([]byte(`{"resources":[{"name":"widgets"}]}`))
	s.expect("/v2/widgets").refuse(http.StatusNotFound, "")
	s.expect("/v1/widgets").answer([]byte(oneWidget))
	s.expect("/v1/widgets", watching, "resourceVersion=5").answer([]byte(`
		{"type":"DELETED","object":{"metadata":{"name":"a","resourceVersion":"6"}}}
		{"type":"ERROR","object":{"code":410}}`))
	s.serveNoVersion()
	s.expectUpdates("+a complete", "-a", "complete")
}

func TestPassing404KeepsObjects(t *testing.T) {
	s := newScript(t)
	s.watchWidgets()
	s.expect(list).answer([]byte(oneWidget))
	s.expect(watching).refuse(http.StatusNotFound, "")
	s.serveNoVersion()
	s.awaitError("widgets.example.com: no longer served")
	s.expect(list).answer([]byte(oneWidget))
	s.expectUpdates("+a complete", "+a complete")
}

func TestLasting404EmptiesTheKind(t *testing.T) {
	s := newScript(t, func(t *timing) { t.absenceToForget = 0 })
	s.watchWidgets()
	s.expect(list).answer([]byte(oneWidget))
	s.expect(watching).refuse(http.StatusNotFound, "")
	s.serveNoVersion()
	s.expectUpdates("+a complete", "complete")
}

func TestAbsentKindsShareDiscovery(t *testing.T) {
	s := newScript(t, func(t *timing) { t.discovery = time.Hour })
	served := make(chan bool)
	for range 3 {
		go func() {
			ok, err := s.client.serves(t.Context(), widgets)
			served <- ok || err != nil
		}()
	}
	s.expect("/apis/example.com").refuse(http.StatusNotFound, "")
	for range 3 {
		if receive(t, served) {
			t.Error("an absent group was not reported as absent")
		}
	}
}

func TestOnlyAnOptionalKindMayBeForbidden(t *testing.T) {
	s := newScript(t)
	s.watchWidgets()
	s.expect(list).refuse(http.StatusForbidden, "not for you")
	s.awaitError("widgets.example.com")

	s, optional := newScript(t), widgets
	optional.Optional = true
	go WatchCustom(context.Background(), s.client, optional, record[[]byte](s))
	s.expect(list).refuse(http.StatusForbidden, "not for you")
	s.expectUpdates("complete")
	s.awaitGood()
}
