package kubeclient

import (
	"context"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// List is one listing of Watch.
func List[A any, P Object[A], T any](ctx context.Context, c *Client, r Resource, slim func(P) T) (map[Key]T, error) {
	return listOnce(ctx, c, r, protobufFormat[A, P, T]{slim: slim})
}

// ListCustom is List for any kind, with each object as JSON.
func ListCustom(ctx context.Context, c *Client, r Resource) (map[Key][]byte, error) {
	return listOnce(ctx, c, r, jsonFormat{})
}

func listOnce[T any](ctx context.Context, c *Client, r Resource, f format[T]) (objects map[Key]T, err error) {
	w := &watcher[T]{client: c, resource: r, format: f, apply: func(update Update[T]) { objects = update.Objects }}
	err = w.list(ctx)
	return objects, err
}

// ServedKind is one that API discovery lists.
type ServedKind struct {
	Resource
	Name string
}

// Kinds returns those of the chosen groups that can be listed, each in the first version that has it.
func (c *Client) Kinds(ctx context.Context, chosen func(group string) bool) (kinds []ServedKind, err error) {
	root, err := c.discover(ctx, "/apis")
	for _, group := range slices.DeleteFunc(slices.Clone(root.Groups), func(group metav1.APIGroup) bool { return !chosen(group.Name) }) {
		seen := map[string]bool{}
		for _, version := range group.Versions {
			document, err := c.discover(ctx, path.Join("/apis", group.Name, version.Version))
			if err != nil {
				return nil, err
			}
			for _, r := range document.Resources {
				if !seen[r.Name] && !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "list") {
					kinds, seen[r.Name] = append(kinds, ServedKind{Resource{Group: group.Name, Version: version.Version, Plural: r.Name}, r.Kind}), true
				}
			}
		}
	}
	return kinds, err
}
