package cache

// indexedSet is a set whose members know their place in it, so that it needs no map.
type indexedSet[T any] []*T

func (r *indexedSet[T]) add(member *T) (index int32) {
	*r = append(*r, member)
	return int32(len(*r) - 1)
}

// remove fills a place with the last member, which it returns so that it can be told.
func (r *indexedSet[T]) remove(index int32) (moved *T) {
	members, last := *r, len(*r)-1
	moved = members[last]
	members[index] = moved
	members[last] = nil
	*r = members[:last]
	return moved
}
