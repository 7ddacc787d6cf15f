package kubeclient

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotd/pilotd/pilot/internal/live"
)

// Selectors chooses namespaces. The zero value chooses all.
type Selectors struct {
	// AnyOf holds the selectors of which a namespace must match one, unless Always names it.
	AnyOf  []labels.Selector
	Always []string
}

// Match reports whether a namespace is chosen.
func (s Selectors) Match(name string, has labels.Set) bool {
	return len(s.AnyOf) == 0 || slices.Contains(s.Always, name) ||
		slices.ContainsFunc(s.AnyOf, func(selector labels.Selector) bool { return selector.Matches(has) })
}

// Selection is the namespaces whose objects a Scoped watch delivers. The zero value has all.
type Selection struct {
	only map[string]bool
	// pending means that the namespaces have never been listed.
	pending bool
}

// Has reports whether a namespace is selected. What belongs to none always is.
func (s Selection) Has(namespace string) bool {
	return s.only == nil || s.only[namespace] || namespace == ""
}

// Selection returns the present one, and a channel that is closed when it changes.
func (c *Client) Selection() (Selection, <-chan struct{}) { return c.selection.Load() }

// Select narrows the Scoped watches until the client is closed. It must come before the first of them.
func (c *Client) Select(selectors *live.Value[Selectors]) {
	if len(selectors.Get().AnyOf) > 0 {
		c.selection.Store(Selection{only: map[string]bool{}, pending: true})
	}
	c.background.Go(func() {
		for c.ctx.Err() == nil {
			c.selectUntilChanged(selectors)
		}
	})
}

// selectUntilChanged leaves the last selection in force until the namespaces have been listed anew.
func (c *Client) selectUntilChanged(selectors *live.Value[Selectors]) {
	now, changed := selectors.Load()
	var watch sync.WaitGroup
	defer watch.Wait()
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	if len(now.AnyOf) == 0 {
		c.setSelection(nil)
	} else {
		watch.Go(func() { c.followNamespaces(ctx, now) })
	}
	select {
	case <-ctx.Done():
	case <-changed:
	}
}

func (c *Client) followNamespaces(ctx context.Context, selectors Selectors) {
	chosen := map[string]bool{}
	matches := func(namespace *corev1.Namespace) bool { return selectors.Match(namespace.Name, namespace.Labels) }
	// The field selector, which every namespace passes, keeps this watch's progress apart from the registry's.
	Watch(ctx, c, Resource{Version: "v1", Plural: "namespaces", FieldSelector: "metadata.name!="}, matches, func(update Update[bool]) {
		if update.Complete {
			clear(chosen)
		}
		for key, matched := range update.Objects {
			if chosen[key.Name] = true; !matched {
				delete(chosen, key.Name)
			}
		}
		for _, key := range update.Deleted {
			delete(chosen, key.Name)
		}
		c.setSelection(chosen)
	})
}

func (c *Client) setSelection(only map[string]bool) {
	if last := c.selection.Get(); last.pending || (last.only == nil) != (only == nil) || !maps.Equal(last.only, only) {
		c.selection.Store(Selection{only: maps.Clone(only)})
	}
}
