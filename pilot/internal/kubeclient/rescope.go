package kubeclient

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
)

// maxListedSingly is the most namespaces that are listed one by one, and not with the whole cluster.
const maxListedSingly = 20

var errRescoped = errors.New("other namespaces are selected now")

// awaitSelection takes up the client's, once there is one. Until then an empty listing would be a false one.
func (w *watcher[T]) awaitSelection(ctx context.Context) error {
	for w.resource.Scoped {
		if w.selection, w.rescoped = w.client.Selection(); !w.selection.pending {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.rescoped:
		}
	}
	return nil
}

// rescope delivers the objects of namespaces that have joined the selection, and deletes those of the ones that have left.
// It lists them at the watch's own version, so that the events which follow fit.
func (w *watcher[T]) rescope(ctx context.Context) error {
	select {
	case <-w.rescoped:
	default:
		return nil
	}
	next, rescoped := w.client.Selection()
	moved := slices.DeleteFunc(slices.AppendSeq(slices.Collect(maps.Keys(w.selection.only)), maps.Keys(next.only)), func(namespace string) bool {
		return w.selection.Has(namespace) == next.Has(namespace)
	})
	if w.selection.only == nil || next.only == nil || len(moved) > maxListedSingly {
		return &statusError{code: http.StatusGone, message: errRescoped.Error()}
	}
	update := Update[T]{Objects: map[Key]T{}}
	for _, namespace := range moved {
		one := w.resource
		one.Namespace = namespace
		objects, _, err := w.read(ctx, one, w.resourceVersion, Selection{})
		switch {
		case err != nil:
			return err
		case next.Has(namespace):
			maps.Copy(update.Objects, objects)
		default:
			update.Deleted = slices.AppendSeq(update.Deleted, maps.Keys(objects))
		}
	}
	w.selection, w.rescoped = next, rescoped
	if w.objects += len(update.Objects) - len(update.Deleted); len(update.Objects)+len(update.Deleted) > 0 {
		w.deliver(update, w.resourceVersion)
	}
	return nil
}

// watchUntilRescoped returns errRescoped if a change of the selection has ended the watch.
func (w *watcher[T]) watchUntilRescoped(ctx context.Context) error {
	if err := w.rescope(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if rescoped := w.rescoped; rescoped != nil {
		go func() {
			select {
			case <-ctx.Done():
			case <-rescoped:
				cancel(errRescoped)
			}
		}()
	}
	err := w.watch(ctx)
	if errors.Is(context.Cause(ctx), errRescoped) {
		return errRescoped
	}
	return err
}
