package kubeclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// errUnreadable marks an event that the server would only send again.
var errUnreadable = errors.New("decode event")

// resumable reports whether a watch that failed so can go on where it was. As
// in client-go, that is when the server was out of reach or too busy.
func resumable(err error) bool {
	switch statusCode(err) {
	case 0:
		return !errors.Is(err, errUnreadable)
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return true
	default:
		return false
	}
}

// endingReader notes the end of its stream, which tells an event that was cut off from one that is garbled.
type endingReader struct {
	io.Reader
	ended bool
}

func (r *endingReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	r.ended = err != nil && n == 0
	return n, err
}

// newestVersion lets all the watches that one outage broke share one question.
type newestVersion struct {
	mu      sync.Mutex
	version string
	asked   time.Time
}

// checkHistory fails if the cluster has gone back to before the watch's version,
// as one restored from a backup has. The API server accepts such a watch, and sends nothing.
func (w *watcher[T]) checkHistory(ctx context.Context) error {
	newest := &w.client.newest
	newest.mu.Lock()
	defer newest.mu.Unlock()
	if !newest.asked.After(w.brokenAt) {
		asked, query := time.Now(), w.resource.query()
		query.Set("limit", "1")
		meta, _, err := w.page(ctx, w.resource, query, new(bytes.Buffer))
		if err != nil {
			return err
		}
		newest.version, newest.asked = meta.ResourceVersion, asked
	}
	if order, err := resourceversion.CompareResourceVersion(newest.version, w.resourceVersion); err != nil || order < 0 {
		return &statusError{code: http.StatusGone, message: fmt.Sprintf("the resource version went back from %s to %s", w.resourceVersion, newest.version)}
	}
	return nil
}
