package kubeclient

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

func TestMain(m *testing.M) {
	for _, kind := range benchKinds {
		if os.Getenv(serveEnv) == kind.resource.Plural {
			serveKind(kind)
			return
		}
	}
	goleak.VerifyTestMain(m)
}

const deadline = 20 * time.Second

// script is an API server whose answers the test writes one by one, for the
// faults that a real one cannot be made to show. The end-to-end tests use a real one.
type script struct {
	t           *testing.T
	client      *Client
	calls       chan *call
	updates     chan string
	frozen      atomic.Bool // The heartbeat gets no answer.
	connections atomic.Int32

	mu  sync.Mutex
	log bytes.Buffer
}

type call struct {
	http.ResponseWriter
	done chan struct{}
	uri  string
}

func newScript(t *testing.T, edit ...func(*timing)) *script {
	s := &script{t: t, calls: make(chan *call), updates: make(chan string, 100)}
	finished := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/livez" {
			if s.frozen.Load() {
				<-r.Context().Done()
			}
			return
		}
		c := &call{w, make(chan struct{}), r.URL.RequestURI()}
		select {
		case s.calls <- c:
		case <-r.Context().Done():
			return
		}
		select {
		case <-c.done:
		case <-finished:
		}
	}))
	server.EnableHTTP2 = true
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.connections.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	server.StartTLS()
	intervals := timing{request: deadline, heartbeat: 30 * time.Millisecond, heartbeatLimit: deadline, discovery: 10 * time.Millisecond, absenceToForget: time.Hour}
	for _, edit := range edit {
		edit(&intervals)
	}
	config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	var err error
	if s.client, err = newClient(config, slog.New(slog.NewTextHandler(s, nil)), intervals); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.client.Close()
		close(finished)
		server.Close()
	})
	return s
}

func (s *script) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *script) logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

func record[T any](s *script) func(Update[T]) {
	return func(update Update[T]) {
		var words []string
		for key := range update.Objects {
			words = append(words, "+"+key.Name)
		}
		for _, key := range update.Deleted {
			words = append(words, "-"+key.Name)
		}
		slices.Sort(words)
		if update.Complete {
			words = append(words, "complete")
		}
		s.updates <- strings.Join(words, " ")
	}
}

func (s *script) watchPods() {
	pods := Resource{Version: "v1", Plural: "pods", Namespace: "shop", LabelSelector: "app", FieldSelector: "f"}
	go Watch(context.Background(), s.client, pods, (*corev1.Pod).GetName, record[string](s))
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(deadline):
		t.Fatal("nothing arrived")
	}
	return value
}

// expect returns the next request, whose URI must hold every part.
func (s *script) expect(parts ...string) *call {
	s.t.Helper()
	c := receive(s.t, s.calls)
	for _, part := range parts {
		if !strings.Contains(c.uri, part) {
			s.t.Fatalf("got request %s, want one with %s", c.uri, part)
		}
	}
	return c
}

func (s *script) expectUpdates(updates ...string) {
	s.t.Helper()
	for _, want := range updates {
		if got := receive(s.t, s.updates); got != want {
			s.t.Fatalf("got update %q, want %q", got, want)
		}
	}
}

func (s *script) await(what string, holds func() bool) {
	s.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > deadline {
			s.t.Fatalf("never saw %s; health is %+v", what, s.client.Health())
		}
	}
}

func (s *script) awaitGood() {
	s.t.Helper()
	s.await("good health", func() bool { return s.client.Health().Good })
}

func (s *script) awaitError(text string) {
	s.t.Helper()
	s.await(text, func() bool {
		health := s.client.Health()
		return !health.Good && strings.Contains(fmt.Sprint(health.Err), text)
	})
}

func (c *call) send(chunks ...[]byte) *call {
	_, _ = c.Write(slices.Concat(chunks...))
	_ = http.NewResponseController(c.ResponseWriter).Flush()
	return c
}

func (c *call) answer(chunks ...[]byte) { close(c.send(chunks...).done) }

func (c *call) refuse(code int, message string) {
	c.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	c.WriteHeader(code)
	c.answer(envelope(&metav1.Status{Message: message}))
}

type marshaler interface {
	Marshal() ([]byte, error)
}

func marshal(message marshaler) []byte {
	data, err := message.Marshal()
	if err != nil {
		panic(err)
	}
	return data
}

func envelope(message marshaler) []byte {
	return append([]byte("k8s\x00"), marshal(&runtime.Unknown{Raw: marshal(message)})...)
}

func pod(name, resourceVersion string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: resourceVersion}}
}

func podList(resourceVersion, next, name string) []byte {
	return envelope(&corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: resourceVersion, Continue: next}, Items: []corev1.Pod{*pod(name, "1")}})
}

func event(eventType watch.EventType, object marshaler) []byte {
	frame := marshal(&metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: envelope(object)}})
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}
