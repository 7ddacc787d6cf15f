package model

import (
	"iter"
	"slices"
	"unique"
)

// List is an immutable sequence for use in comparable structs: lists with equal
// items are ==, and share their memory. The zero value is empty.
type List[T comparable] struct {
	head unique.Handle[listNode[T]]
}

type listNode[T comparable] struct {
	item T
	rest List[T]
}

// ListOf interns a sequence.
func ListOf[T comparable](items ...T) List[T] {
	var list List[T]
	for _, item := range slices.Backward(items) {
		list = List[T]{unique.Make(listNode[T]{item, list})}
	}
	return list
}

// Empty reports whether the list has no item.
func (l List[T]) Empty() bool { return l == List[T]{} }

// All yields the items in order.
func (l List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for rest := l; !rest.Empty(); {
			node := rest.head.Value()
			if !yield(node.item) {
				return
			}
			rest = node.rest
		}
	}
}

// Slice returns a copy of the items.
func (l List[T]) Slice() []T { return slices.Collect(l.All()) }

// Concat returns the items of l, and then those of rest.
func (l List[T]) Concat(rest List[T]) List[T] {
	if rest.Empty() {
		return l
	}
	for _, item := range slices.Backward(l.Slice()) {
		rest = List[T]{unique.Make(listNode[T]{item, rest})}
	}
	return rest
}

// Len counts the items.
func (l List[T]) Len() (count int) {
	for range l.All() {
		count++
	}
	return count
}
