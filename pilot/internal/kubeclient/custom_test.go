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

const otherGroup = `{"groups":[{"name":"apps"}]}`

// confirmAbsence answers as a ready API server without the CRD does.
func (s *script) confirmAbsence() {
	s.t.Helper()
	s.serveNoVersion()
	s.expect("/readyz").answer()
	s.expect("/apis").answer([]byte(otherGroup))
	s.serveNoVersion()
}

func TestA404IsDoubted(t *testing.T) {
	for doubt, answer := range map[string]func(*script){
		"not ready": func(s *script) { s.expect("/readyz").refuse(http.StatusInternalServerError, "") },
		"discovery: 503": func(s *script) {
			s.expect("/readyz").refuse(http.StatusForbidden, "")
			s.expect("/apis").refuse(http.StatusServiceUnavailable, "")
		},
		"no group at all": func(s *script) {
			s.expect("/readyz").answer()
			s.expect("/apis").refuse(http.StatusNotFound, "")
		},
	} {
		t.Run(doubt, func(t *testing.T) {
			s := newScript(t, func(t *timing) { t.absenceToForget = 0 })
			s.watchWidgets()
			// First before any listing, and then with an object that is known.
			for range 2 {
				s.serveNoVersion()
				answer(s)
				s.awaitError(doubt)
				s.expect(list).answer([]byte(oneWidget))
				s.expectUpdates("+a complete")
				s.expect(watching).refuse(http.StatusNotFound, "")
			}
		})
	}
}

func TestCRDAppearsLater(t *testing.T) {
	s := newScript(t)
	s.watchWidgets()
	s.confirmAbsence()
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
	s.confirmAbsence()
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
	s.confirmAbsence()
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
	s.expect("/readyz").answer()
	s.expect(list).refuse(http.StatusForbidden, "not for you")
	s.expectUpdates("complete")
	s.awaitGood()
}
