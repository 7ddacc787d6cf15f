package resolve

import (
	"iter"
	"slices"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// treeDegree keeps the nodes that a change copies short. A full one, of 19 items, just fits the room that
// append gives half of one, where with most degrees a node takes twice what it can hold.
const treeDegree = 10

// tree has its keys in the usual order.
type tree[V any] = orderedTree[V, fromStart]

// orderedTree is an immutable map, ordered by key. A change copies only the path to its
// key, so a snapshot is free and an edit does not grow with the mesh. The zero value is empty.
type orderedTree[V any, O keyOrder] struct {
	items *btree.BTree[treeItem]
	// draft means that nobody else has the items yet, so that with may change them in place.
	draft bool
}

// treeItem holds a V. With a type parameter, the B-tree's code would be in the program once for each V, at 2 MB in all.
type treeItem struct {
	key   string
	value any
}

func (t orderedTree[V, O]) get(key string) V {
	var item treeItem
	if t.items != nil {
		item, _ = t.items.Get(treeItem{key: key})
	}
	return t.valueOf(item)
}

// valueOf returns the zero value for the zero item.
func (orderedTree[V, O]) valueOf(item treeItem) V {
	value, _ := item.value.(V)
	return value
}

func (t orderedTree[V, O]) len() int {
	if t.items == nil {
		return 0
	}
	return t.items.Len()
}

// asDraft returns a copy for a batch of changes, which then copies each node at most once. Only
// the latest version of a draft may be used, and it must be finished before anybody else gets it.
func (t orderedTree[V, O]) asDraft() orderedTree[V, O] {
	if t.items == nil {
		var order O
		return orderedTree[V, O]{btree.NewWithFreeList(treeDegree, order.less, btree.NewFreeList[treeItem](0)), true}
	}
	return orderedTree[V, O]{new(*t.items).Clone(), true} // Clone writes to its receiver, which others may be reading.
}

func (t orderedTree[V, O]) finished() orderedTree[V, O] { return orderedTree[V, O]{items: t.items} }

// with sets a key or, unless keep is true, removes it.
func (t orderedTree[V, O]) with(key string, value V, keep bool) orderedTree[V, O] {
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

// under yields the values whose keys start, in the tree's order, with prefix.
func (t orderedTree[V, O]) under(prefix string) iter.Seq[V] {
	return func(yield func(V) bool) {
		t.visit(prefix, func(item treeItem, _ string) bool { return yield(t.valueOf(item)) })
	}
}

// keysUnder yields the rest of each key that starts with prefix.
func (t orderedTree[V, O]) keysUnder(prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		t.visit(prefix, func(_ treeItem, rest string) bool { return yield(rest) })
	}
}

func (t orderedTree[V, O]) visit(prefix string, yield func(item treeItem, rest string) bool) {
	if t.items == nil {
		return
	}
	var order O
	t.items.AscendGreaterOrEqual(treeItem{key: prefix}, func(item treeItem) bool {
		rest, found := order.cut(item.key, prefix)
		return found && yield(item, rest)
	})
}

// along yields the values whose keys are prefixes of path, the longest first. It needs the usual order.
func (t orderedTree[V, O]) along(path string) iter.Seq[V] {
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

func (t orderedTree[V, O]) atOrBefore(key string) (last treeItem, found bool) {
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
func keyOf(first, second string) string { return first + keySeparator + second }

const keySeparator = "\x00"
