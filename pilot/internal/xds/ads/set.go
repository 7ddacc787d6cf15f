package ads

import (
	"hash/maphash"
	"iter"
	"slices"
)

// fanOut squared is the number of leaves, so a mesh of 10,000 clusters has about ten in each.
const fanOut = 32

// Set is an immutable set of resources of one type. Its revisions share all that they have in common, so a
// change copies one short path, and two revisions are compared in the time of their difference. The zero value is empty.
type Set struct {
	root *[fanOut]*branch
	size int
}

type (
	branch [fanOut]*leaf
	leaf   []*Resource
)

func placeOf(hash uint64) (inRoot, inBranch int) {
	return int(hash % fanOut), int(hash / fanOut % fanOut)
}

func (s Set) branch(i int) *branch {
	if s.root == nil {
		return nil
	}
	return s.root[i]
}

func (b *branch) leaf(i int) *leaf {
	if b == nil {
		return nil
	}
	return b[i]
}

func (l *leaf) resources() []*Resource {
	if l == nil {
		return nil
	}
	return *l
}

func (l *leaf) get(name string) *Resource {
	for _, resource := range l.resources() {
		if resource.name == name {
			return resource
		}
	}
	return nil
}

// Len counts the resources.
func (s Set) Len() int { return s.size }

// Get returns nil for a name that the set lacks.
func (s Set) Get(name string) *Resource {
	i, j := placeOf(maphash.String(digestSeed, name))
	return s.branch(i).leaf(j).get(name)
}

// find is Get for a name in a request, which it does not copy.
func (s Set) find(name []byte) *Resource {
	i, j := placeOf(maphash.Bytes(digestSeed, name))
	for _, resource := range s.branch(i).leaf(j).resources() {
		if resource.name == string(name) {
			return resource
		}
	}
	return nil
}

// With returns the revision in which a name has a resource or, with nil, none.
func (s Set) With(name string, resource *Resource) Set {
	i, j := placeOf(maphash.String(digestSeed, name))
	old := s.branch(i).leaf(j)
	if old.get(name) == resource {
		return s
	}
	next := leaf(slices.DeleteFunc(slices.Clone(old.resources()), func(r *Resource) bool { return r.name == name }))
	if resource != nil {
		next = append(next, resource)
	}
	root, b := new([fanOut]*branch), new(branch)
	if s.root != nil {
		*root = *s.root
	}
	if root[i] != nil {
		*b = *root[i]
	}
	root[i], b[j] = b, &next
	return Set{root, s.size + len(next) - len(old.resources())}
}

// All yields the resources in no particular order.
func (s Set) All() iter.Seq[*Resource] {
	return func(yield func(*Resource) bool) {
		for change := range s.Since(Set{}) {
			if !yield(change.New) {
				return
			}
		}
	}
}

// Change is one name in two revisions of a Set. Old or New may be nil.
type Change struct {
	Name     string
	Old, New *Resource
}

// Since yields what has changed since an earlier revision.
func (s Set) Since(earlier Set) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for i := 0; i < fanOut && s.root != earlier.root; i++ {
			from, to := earlier.branch(i), s.branch(i)
			for j := 0; j < fanOut && from != to; j++ {
				if from.leaf(j) != to.leaf(j) && !yieldChanges(from.leaf(j), to.leaf(j), yield) {
					return
				}
			}
		}
	}
}

func yieldChanges(from, to *leaf, yield func(Change) bool) bool {
	for _, resource := range to.resources() {
		if old := from.get(resource.name); !old.Equal(resource) && !yield(Change{resource.name, old, resource}) {
			return false
		}
	}
	for _, old := range from.resources() {
		if to.get(old.name) == nil && !yield(Change{Name: old.name, Old: old}) {
			return false
		}
	}
	return true
}
