// Package smallset has a set for the indexes in which nearly every key has one member. A map for each would take several times the rest.
package smallset

import "iter"

// Set needs no map while it has one member. The zero value is empty, and the zero T is never a member.
type Set[T comparable] struct {
	one  T
	more map[T]struct{}
}

// Put makes a member present, or absent.
func (s *Set[T]) Put(member T, present bool) {
	var none T
	_, inMore := s.more[member]
	switch {
	case present == (s.one == member || inMore):
	case inMore:
		if delete(s.more, member); len(s.more) == 0 {
			s.more = nil
		}
	case !present:
		s.one = none
	case s.one == none:
		s.one = member
	case s.more == nil:
		s.more = map[T]struct{}{member: {}}
	default:
		s.more[member] = struct{}{}
	}
}

// Empty reports whether it has no member.
func (s Set[T]) Empty() bool {
	var none T
	return s.one == none && s.more == nil
}

// All yields the members in no particular order.
func (s Set[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		var none T
		if s.one != none && !yield(s.one) {
			return
		}
		for member := range s.more {
			if !yield(member) {
				return
			}
		}
	}
}
