package kubeclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	pageSize = 500
	// watchLifetime is the least time for which a watch is asked to stay open.
	watchLifetime = 5 * time.Minute
	// steadyAfter is how long a watch must last for earlier failures to be forgotten.
	steadyAfter = 5 * time.Second
	// shortWatch is how long a watch that ends cleanly must have lasted for the next to start at once.
	shortWatch = time.Second
)

// format decodes one of the API server's encodings into records of type T.
type format[T any] interface {
	MediaType() string
	// Page splits one page of a list into its objects.
	Page(body []byte) (metav1.ListMeta, [][]byte, error)
	// Events returns a function that reads a watch's next event, or gives io.EOF at a clean end.
	// An ERROR event becomes a *statusError. An event's bytes are valid until the next is read.
	Events(body io.Reader) func() (watch.EventType, []byte, error)
	Object(data []byte) (decoded[T], error)
}

type decoded[T any] struct {
	key             Key
	resourceVersion string
	record          T
}

// watcher mirrors one resource into apply. One goroutine uses it.
type watcher[T any] struct {
	client   *Client
	resource Resource
	format   format[T]
	apply    func(Update[T])

	check           *check
	resourceVersion string
	objects         int // how many the receiver holds
	// selection is the one that those come from, and rescoped is closed once the client has another.
	selection Selection
	rescoped  <-chan struct{}

	pause backoff
	// recovered is closed when the API server answers again after an outage.
	recovered <-chan struct{}
	// brokenAt is when the connection last failed, or zero if the version is known to be good since.
	brokenAt time.Time
}

// run calls list and then follows changes, until ctx ends or the client is
// closed. It lists again only if the watch cannot be resumed.
func (w *watcher[T]) run(ctx context.Context, list func(context.Context) error) {
	ctx, cancel := w.client.untilClosed(ctx)
	defer cancel()
	w.check = w.client.health.add(w.resource.String())
	defer w.check.remove()
	w.recovered = w.client.recovery.next()

	for listed := false; ; {
		var err error
		if !listed {
			err, w.brokenAt = list(ctx), time.Time{}
		}
		routine := false
		if err == nil {
			err = w.follow(ctx)
			listed = resumable(err)
			if statusCode(err) != http.StatusTooManyRequests {
				w.brokenAt = time.Now()
			}
			// History was compacted, or a CRD changed. The next listing tells whether anything is wrong.
			routine = statusCode(err) == http.StatusGone || statusCode(err) == http.StatusNotFound
		}
		if ctx.Err() != nil {
			return
		}
		if !routine {
			w.check.report(err)
		}
		if !w.awaitRetry(ctx, err) {
			return
		}
	}
}

// awaitRetry backs off, and reports whether ctx is still live. The end of an
// outage cuts the pause short, unless the server itself asked for it.
func (w *watcher[T]) awaitRetry(ctx context.Context, failure error) bool {
	retry := time.After(w.pause.next(failure))
	recovered := w.recovered
	if statusCode(failure) == http.StatusTooManyRequests {
		recovered = nil
	}
	if !sleep.For(ctx, retryAfter(failure)) {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-retry:
	case <-recovered:
		w.pause, w.recovered = backoff{}, w.client.recovery.next()
	}
	return true
}

// list delivers a whole listing, or nothing. It names no resource version, so
// that a lagging API server cannot take the receiver back in time.
func (w *watcher[T]) list(ctx context.Context) error {
	if err := w.awaitSelection(ctx); err != nil {
		return err
	}
	objects, version, err := w.read(ctx, w.resource, "", w.selection)
	if err == nil {
		w.resourceVersion = version
		w.replace(objects)
	}
	return err
}

// read returns the selected objects as they were at a version, or for "" as they are.
func (w *watcher[T]) read(ctx context.Context, r Resource, at string, selection Selection) (objects map[Key]T, version string, err error) {
	query := r.query()
	if at != "" {
		query.Set("resourceVersion", at)
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	}
	objects = map[Key]T{}
	var buffer bytes.Buffer
	for {
		query.Set("limit", strconv.Itoa(pageSize))
		meta, items, err := w.page(ctx, r, query, &buffer)
		if err != nil {
			return nil, "", err
		}
		for _, item := range items {
			object, err := w.format.Object(item)
			if err != nil {
				return nil, "", fmt.Errorf("decode list: %w", err)
			}
			if selection.Has(object.key.Namespace) {
				objects[object.key] = object.record
			}
		}
		if meta.Continue == "" {
			return objects, meta.ResourceVersion, nil
		}
		query = r.query()
		query.Set("continue", meta.Continue)
	}
}

// page returns items that are valid until buffer is used again.
func (w *watcher[T]) page(ctx context.Context, r Resource, query url.Values, buffer *bytes.Buffer) (meta metav1.ListMeta, items [][]byte, err error) {
	if err := w.client.readInto(ctx, buffer, r.path(), query, w.format.MediaType()); err != nil {
		return meta, nil, fmt.Errorf("list: %w", err)
	}
	if meta, items, err = w.format.Page(buffer.Bytes()); err != nil {
		return meta, nil, fmt.Errorf("decode list: %w", err)
	}
	if meta.ResourceVersion == "" {
		return meta, nil, errors.New("list: the answer has no resource version, so it is not a Kubernetes list")
	}
	return meta, items, nil
}

func (w *watcher[T]) replace(objects map[Key]T) {
	w.objects = len(objects)
	w.count("add", len(objects))
	w.deliver(Update[T]{Objects: objects, Complete: true}, w.resourceVersion)
}

// follow watches until something fails, resuming wherever the server ends a watch cleanly.
func (w *watcher[T]) follow(ctx context.Context) error {
	var pause backoff
	for {
		started := time.Now()
		if err := w.watchUntilRescoped(ctx); errors.Is(err, errRescoped) {
			continue
		} else if err != nil {
			return fmt.Errorf("watch: %w", err)
		}
		if time.Since(started) > shortWatch {
			pause = backoff{}
		} else if !sleep.For(ctx, pause.next(nil)) {
			return ctx.Err()
		}
	}
}

func (w *watcher[T]) watch(ctx context.Context) error {
	lifetime := watchLifetime + rand.N(watchLifetime)
	query := w.resource.query()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", w.resourceVersion)
	query.Set("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds())))

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := time.AfterFunc(w.client.timing.request, func() { cancel(errNoAnswer) })
	defer limit.Stop()
	body, err := w.client.open(ctx, w.resource.path(), query, w.format.MediaType())
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	limit.Reset(lifetime + w.client.timing.request)
	if !w.brokenAt.IsZero() {
		if err := w.checkHistory(ctx); err != nil {
			return err
		}
		w.brokenAt = time.Time{}
	}
	w.check.report(nil)

	opened := time.Now()
	err = w.receive(body)
	if time.Since(opened) > steadyAfter {
		w.pause, w.recovered = backoff{}, w.client.recovery.next()
	}
	return err
}

// receive handles events until the stream ends, and returns nil if it did so cleanly.
func (w *watcher[T]) receive(body io.Reader) error {
	stream := &endingReader{Reader: body}
	for next := w.format.Events(stream); ; {
		eventType, data, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil:
			err = w.handle(eventType, data)
		case stream.ended || statusCode(err) != 0:
			return err
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
	}
}

func (w *watcher[T]) handle(eventType watch.EventType, data []byte) error {
	object, err := w.format.Object(data)
	if err != nil {
		return err
	}
	if !w.selection.Has(object.key.Namespace) {
		eventType = watch.Bookmark
	}
	switch eventType {
	case watch.Added:
		w.objects++
		w.count("add", 1)
		w.deliver(Update[T]{Objects: map[Key]T{object.key: object.record}}, object.resourceVersion)
	case watch.Modified:
		w.count("update", 1)
		w.deliver(Update[T]{Objects: map[Key]T{object.key: object.record}}, object.resourceVersion)
	case watch.Deleted:
		w.objects--
		w.count("delete", 1)
		w.deliver(Update[T]{Deleted: []Key{object.key}}, object.resourceVersion)
	case watch.Bookmark:
	default:
		return fmt.Errorf("unknown event type %q", eventType)
	}
	w.resourceVersion = object.resourceVersion
	return nil
}

func (w *watcher[T]) count(event string, n int) {
	if w.client.events != nil {
		w.client.events(w.resource.Plural, event, n)
	}
}
