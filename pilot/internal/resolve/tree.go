package resolve

import (
	"iter"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// tree is an immutable map, ordered by key. A change copies only the path to its
// key, so a snapshot is free and an edit does not grow with the mesh. The zero value is empty.
type tree[V any] struct {
	radix *iradix.Tree[V]
}

func (t tree[V]) get(key string) (value V) {
	if t.radix != nil {
		value, _ = t.radix.Get([]byte(key))
	}
	return value
}

func (t tree[V]) len() int {
	if t.radix == nil {
		return 0
	}
	return t.radix.Len()
}

// with sets a key or, unless keep is true, removes it.
func (t tree[V]) with(key string, value V, keep bool) tree[V] {
	if t.radix == nil {
		t.radix = iradix.New[V]()
	}
	if keep {
		t.radix, _, _ = t.radix.Insert([]byte(key), value)
	} else {
		t.radix, _, _ = t.radix.Delete([]byte(key))
	}
	return t
}

// under yields the values whose keys start with prefix.
func (t tree[V]) under(prefix string) iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.radix != nil {
			t.radix.Root().WalkPrefix([]byte(prefix), func(_ []byte, value V) bool { return !yield(value) })
		}
	}
}

// along yields the values whose keys are prefixes of path, the shortest first.
func (t tree[V]) along(path string) iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.radix != nil {
			t.radix.Root().WalkPath([]byte(path), func(_ []byte, value V) bool { return !yield(value) })
		}
	}
}

// reversed turns a host into a key, so that the hosts under a wildcard share a prefix.
func reversed(host string) string {
	key := []byte(host)
	slices.Reverse(key)
	return string(key)
}

// keyOf joins the parts of a key. With an empty last part, it is the prefix of all that have the others.
func keyOf(first, second string) string { return first + "\x00" + second }
