package kubeclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

// CustomResource names a kind that a CRD may or may not define.
type CustomResource struct {
	Group, Plural string
	// Versions holds those that the caller can read, the preferred one first.
	Versions []string
	// Optional makes a kind that may not be listed count as one that is not served.
	Optional bool
	// Scoped is as in Resource.
	Scoped bool
}

// WatchCustom is like Watch, but gives each object as JSON, in the first of
// r.Versions that is served. Once it is certain that none is, the kind has no objects.
func WatchCustom(ctx context.Context, c *Client, r CustomResource, apply func(Update[[]byte])) {
	w := &customWatcher{
		watcher: watcher[[]byte]{client: c, resource: Resource{Group: r.Group, Plural: r.Plural, Scoped: r.Scoped}, format: jsonFormat{}, apply: apply},
		kind:    r,
	}
	w.run(ctx, w.listWhenServed)
}

type customWatcher struct {
	watcher[[]byte]
	kind CustomResource
	// absentSince is the start of an unbroken run of 404s, or zero.
	absentSince time.Time
}

// listWhenServed lists the kind, first waiting for its CRD if need be.
func (w *customWatcher) listWhenServed(ctx context.Context) error {
	err := w.listAnyVersion(ctx)
	if !w.noteAbsence(err) {
		return err
	}
	// Deleting a CRD deletes its objects first. If some are left, a starting API server is the likelier cause.
	if w.objects > 0 && time.Since(w.absentSince) < w.client.timing.absenceToForget {
		return fmt.Errorf("no longer served: %w", err)
	}
	if !sleep.For(ctx, w.client.timing.discovery-time.Since(w.absentSince)) {
		return ctx.Err()
	}
	if doubt := w.client.confirmAbsence(ctx, w.kind, statusCode(err) == http.StatusForbidden); doubt != nil {
		// The status of the doubt is not the kind's own, so callers must not see it.
		return fmt.Errorf("%w, yet the kind may still exist: %s", err, doubt.Error())
	}
	for told := 0; ; {
		err := w.listAnyVersion(ctx)
		if !w.noteAbsence(err) {
			return err
		}
		forbidden := statusCode(err) == http.StatusForbidden
		if statusCode(err) != told {
			told, w.objects = statusCode(err), 0
			w.deliver(Update[[]byte]{Objects: map[Key][]byte{}, Complete: true, Forbidden: forbidden}, w.resourceVersion)
		}
		w.check.report(nil)
		if err := w.awaitDiscovery(ctx, forbidden); err != nil {
			return err
		}
	}
}

// noteAbsence reports whether a listing's outcome says that the kind is not served.
func (w *customWatcher) noteAbsence(err error) bool {
	if code := statusCode(err); code != http.StatusNotFound && (code != http.StatusForbidden || !w.kind.Optional) {
		w.absentSince = time.Time{}
		return false
	}
	if w.absentSince.IsZero() {
		w.absentSince = time.Now()
	}
	return true
}

func (w *customWatcher) listAnyVersion(ctx context.Context) (err error) {
	for _, w.resource.Version = range w.kind.Versions {
		if err = w.list(ctx); statusCode(err) != http.StatusNotFound {
			break
		}
	}
	return err
}

// AwaitServed returns nil once the cluster has a kind's CRD, or the error of ctx.
func (c *Client) AwaitServed(ctx context.Context, r CustomResource) error {
	for {
		if served, _ := c.serves(ctx, r); served { // The watches of the kind report a failure.
			return nil
		}
		if !sleep.For(ctx, c.timing.discovery) {
			return ctx.Err()
		}
	}
}

// awaitDiscovery returns when the kind is worth listing again.
func (w *customWatcher) awaitDiscovery(ctx context.Context, forbidden bool) error {
	for sleep.For(ctx, w.client.timing.discovery) && !forbidden {
		served, err := w.client.serves(ctx, w.kind)
		if err != nil || served {
			// If discovery is broken or forbidden, a listing still gives the answer.
			return nil
		}
	}
	return ctx.Err()
}

type jsonFormat struct{}

func (jsonFormat) MediaType() string { return runtime.ContentTypeJSON }

func (jsonFormat) Page(body []byte) (metav1.ListMeta, [][]byte, error) {
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	err := json.Unmarshal(body, &list)
	items := make([][]byte, len(list.Items))
	for i, item := range list.Items {
		items[i] = item
	}
	return list.Metadata, items, err
}

func (jsonFormat) Events(body io.Reader) func() (watch.EventType, []byte, error) {
	decoder := json.NewDecoder(body)
	return func() (watch.EventType, []byte, error) {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil {
			return "", nil, err
		}
		if event.Type == watch.Error {
			var status metav1.Status
			if err := json.Unmarshal(event.Object, &status); err != nil {
				return "", nil, err
			}
			return "", nil, newStatusError(&status)
		}
		return event.Type, event.Object, nil
	}
}

func (jsonFormat) Object(data []byte) (decoded[[]byte], error) {
	var object struct {
		Metadata struct {
			Namespace       string `json:"namespace"`
			Name            string `json:"name"`
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	err := json.Unmarshal(data, &object)
	meta := object.Metadata
	return decoded[[]byte]{Key{meta.Namespace, meta.Name}, meta.ResourceVersion, data}, err
}
