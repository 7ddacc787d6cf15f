package kube

import (
	"iter"

	"github.com/pilotd/pilotd/pilot/internal/smallset"
)

type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

// index maps a key to a set of records. It keeps no empty sets.
type index[K comparable, V any] map[K]smallset.Set[*V]

// put makes value present under key, or absent.
func (x index[K, V]) put(key K, value *V, present bool) {
	records := x[key]
	if records.Put(value, present); records.Empty() {
		delete(x, key)
	} else {
		x[key] = records
	}
}

func (x index[K, V]) under(key K) iter.Seq[*V] { return x[key].All() }
