// Package keyed has a set for records that hold their own key. A map would store each key a second
// time, and for a key of several strings its slots take more memory than most records do.
package keyed

import (
	"hash/maphash"
	"iter"
)

// Member is a pointer to a record. Its key must not change while it is in a Set.
type Member[K comparable] interface {
	comparable
	Key() K
}

// Set has at most one member for each key. The zero value is empty.
type Set[K comparable, M Member[K]] struct {
	byHash map[uint32]M
	// colliding holds the few that came while their hash was taken.
	colliding map[K]M
}

var seed = maphash.MakeSeed()

func hashOf[K comparable](key K) uint32 { return uint32(maphash.Comparable(seed, key)) }

// Get returns nil if no member has the key.
func (s *Set[K, M]) Get(key K) M {
	if member, found := s.byHash[hashOf(key)]; found && member.Key() == key {
		return member
	}
	return s.colliding[key]
}

// Put replaces any member that has the same key.
func (s *Set[K, M]) Put(member M) {
	if s.byHash == nil {
		s.byHash, s.colliding = map[uint32]M{}, map[K]M{}
	}
	key := member.Key()
	hash := hashOf(key)
	_, collides := s.colliding[key]
	if holder, taken := s.byHash[hash]; collides || taken && holder.Key() != key {
		s.colliding[key] = member
	} else {
		s.byHash[hash] = member
	}
}

// Delete does nothing if no member has the key.
func (s *Set[K, M]) Delete(key K) {
	hash := hashOf(key)
	if member, found := s.byHash[hash]; found && member.Key() == key {
		delete(s.byHash, hash)
	} else {
		delete(s.colliding, key)
	}
}

// Len counts the members.
func (s *Set[K, M]) Len() int { return len(s.byHash) + len(s.colliding) }

// All yields the members in no particular order. The one that it has yielded may be deleted.
func (s *Set[K, M]) All() iter.Seq[M] {
	return func(yield func(M) bool) {
		for _, member := range s.byHash {
			if !yield(member) {
				return
			}
		}
		for _, member := range s.colliding {
			if !yield(member) {
				return
			}
		}
	}
}

// Keys is All for the members' keys.
func (s *Set[K, M]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		s.All()(func(member M) bool { return yield(member.Key()) })
	}
}
