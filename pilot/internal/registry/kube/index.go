package kube

import "iter"

type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

// index maps a key to a set of records. It keeps no empty sets.
type index[K comparable, V any] map[K]records[V]

// records is a set that needs no map while it has one member, as nearly all have.
type records[V any] struct {
	one  *V
	more set[*V]
}

// put makes value present under key, or absent.
func (x index[K, V]) put(key K, value *V, present bool) {
	r := x[key]
	_, inMore := r.more[value]
	switch {
	case present == (r.one == value || inMore):
		return
	case inMore:
		delete(r.more, value)
	case !present:
		r.one = nil
	case r.one == nil:
		r.one = value
	case r.more == nil:
		r.more = set[*V]{value: {}}
	default:
		r.more.add(value)
	}
	if len(r.more) == 0 {
		r.more = nil
	}
	x[key] = r
	if r.one == nil && r.more == nil {
		delete(x, key)
	}
}

func (x index[K, V]) under(key K) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		r := x[key]
		if r.one != nil && !yield(r.one) {
			return
		}
		for value := range r.more {
			if !yield(value) {
				return
			}
		}
	}
}
