package resolve

import (
	"iter"
	"slices"
	"strings"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// treeDegree keeps the nodes that a change copies short. A full one, of 19 items, just fits the room that
// append gives half of one, where with most degrees a node takes twice what it can hold.
const treeDegree = 10

// tree is an immutable map, ordered by key. A change copies only the path to its
// key, so a snapshot is free and an edit does not grow with the mesh. The zero value is empty.
type tree[V any] struct {
	items *btree.BTree[treeItem]
	// draft means that nobody else has the items yet, so that with may change them in place.
	draft bool
}

// treeItem holds a V. With a type parameter, the B-tree's code would be in the program once for each V, at 2 MB in all.
type treeItem struct {
	key   string
	value any
}

func (t tree[V]) get(key string) V {
	var item treeItem
	if t.items != nil {
		item, _ = t.items.Get(treeItem{key: key})
	}
	return t.valueOf(item)
}

// valueOf returns the zero value for the zero item.
func (tree[V]) valueOf(item treeItem) V {
	value, _ := item.value.(V)
	return value
}

func (t tree[V]) len() int {
	if t.items == nil {
		return 0
	}
	return t.items.Len()
}

// asDraft returns a copy for a batch of changes, which then copies each node at most once. Only
// the latest version of a draft may be used, and it must be finished before anybody else gets it.
func (t tree[V]) asDraft() tree[V] {
	if t.items == nil {
		return tree[V]{btree.NewWithFreeList(treeDegree, func(a, b treeItem) bool { return a.key < b.key }, btree.NewFreeList[treeItem](0)), true}
	}
	return tree[V]{new(*t.items).Clone(), true} // Clone writes to its receiver, which others may be reading.
}

func (t tree[V]) finished() tree[V] { return tree[V]{items: t.items} }

// with sets a key or, unless keep is true, removes it.
func (t tree[V]) with(key string, value V, keep bool) tree[V] {
	if !t.draft {
		t = t.asDraft().finished()
	}
	if keep {
		t.items.ReplaceOrInsert(treeItem{key, value})
	} else {
		t.items.Delete(treeItem{key: key})
	}
	return t
}

// under yields the values whose keys start with prefix.
func (t tree[V]) under(prefix string) iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.items != nil {
			t.items.AscendGreaterOrEqual(treeItem{key: prefix}, func(item treeItem) bool {
				return strings.HasPrefix(item.key, prefix) && yield(t.valueOf(item))
			})
		}
	}
}

// keysUnder yields the rest of each key that starts with prefix.
func (t tree[V]) keysUnder(prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if t.items != nil {
			t.items.AscendGreaterOrEqual(treeItem{key: prefix}, func(item treeItem) bool {
				rest, found := strings.CutPrefix(item.key, prefix)
				return found && yield(rest)
			})
		}
	}
}

// along yields the values whose keys are prefixes of path, the longest first.
func (t tree[V]) along(path string) iter.Seq[V] {
	return func(yield func(V) bool) {
		for rest := path; ; {
			item, found := t.atOrBefore(rest)
			shared := commonPrefixLength(item.key, rest)
			switch {
			case !found:
				return
			case shared < len(item.key): // Any longer prefix would stand between the two.
				rest = rest[:shared]
			case !yield(t.valueOf(item)) || shared == 0:
				return
			default:
				rest = rest[:shared-1]
			}
		}
	}
}

func (t tree[V]) atOrBefore(key string) (last treeItem, found bool) {
	if t.items != nil {
		t.items.DescendLessOrEqual(treeItem{key: key}, func(item treeItem) bool {
			last, found = item, true
			return false
		})
	}
	return last, found
}

func commonPrefixLength(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// reversed turns a host into a key, so that the hosts under a wildcard share a prefix.
func reversed(host string) string {
	key := []byte(host)
	slices.Reverse(key)
	return string(key)
}

// keyOf joins the parts of a key. With an empty last part, it is the prefix of all that have the others.
func keyOf(first, second string) string { return first + "\x00" + second }
