package kubeclient

import (
	"net/url"
	"path"
)

// Key identifies an object within its kind. Namespace is empty for cluster-wide kinds.
type Key struct {
	Namespace, Name string
}

// Update is a change to the objects of one kind. The receiver owns it.
type Update[T any] struct {
	// Objects holds those that are new or changed.
	Objects map[Key]T
	Deleted []Key
	// Complete marks a whole listing: objects that are not in it are gone.
	Complete bool
	// Forbidden marks the empty listing of an optional kind that may not be listed, and so may have objects.
	Forbidden bool
}

// Resource says which objects to watch.
type Resource struct {
	// Group is empty for the core API.
	Group, Version, Plural string
	// Namespace and the selectors narrow the watch, and may be empty.
	Namespace, LabelSelector, FieldSelector string
	// Scoped leaves out the namespaces that are not in the client's Selection.
	Scoped bool
}

func (r Resource) String() string {
	name := r.Plural
	if r.Group != "" {
		name += "." + r.Group
	}
	if r.Namespace != "" {
		name += " in namespace " + r.Namespace
	}
	return name
}

func (r Resource) path() string {
	prefix := path.Join("/apis", r.Group, r.Version)
	if r.Group == "" {
		prefix = path.Join("/api", r.Version)
	}
	if r.Namespace != "" {
		prefix = path.Join(prefix, "namespaces", r.Namespace)
	}
	return path.Join(prefix, r.Plural)
}

func (r Resource) query() url.Values {
	query := url.Values{}
	if r.LabelSelector != "" {
		query.Set("labelSelector", r.LabelSelector)
	}
	if r.FieldSelector != "" {
		query.Set("fieldSelector", r.FieldSelector)
	}
	return query
}
