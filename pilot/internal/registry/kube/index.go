package kube

type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

// index maps a key to a set of values. It keeps no empty sets.
type index[K, V comparable] map[K]set[V]

// put makes value present under key, or absent.
func (x index[K, V]) put(key K, value V, present bool) {
	values := x[key]
	switch {
	case !present:
		if delete(values, value); len(values) == 0 {
			delete(x, key)
		}
	case values == nil:
		x[key] = set[V]{value: {}}
	default:
		values.add(value)
	}
}
