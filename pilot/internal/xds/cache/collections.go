package cache

// insert adds to a set that may be nil.
func insert[T comparable](set *map[T]struct{}, value T) {
	if *set == nil {
		*set = map[T]struct{}{}
	}
	(*set)[value] = struct{}{}
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// indexedSet is a set whose members know their place in it, so that it needs no map.
type indexedSet[T any] []*T

func (set *indexedSet[T]) add(member *T) (index int32) {
	*set = append(*set, member)
	return int32(len(*set) - 1)
}

// remove fills a place with the last member, which it returns so that it can be told.
func (set *indexedSet[T]) remove(index int32) (moved *T) {
	members, last := *set, len(*set)-1
	moved = members[last]
	members[index] = moved
	members[last] = nil
	*set = members[:last]
	return moved
}
