// Package live holds a setting that changes while others follow it.
package live

import "sync"

// Value is safe for concurrent use. The zero value holds T's, and so does nil, for good.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Load returns the value, and a channel that is closed at the next Store.
func (v *Value[T]) Load() (value T, changed <-chan struct{}) {
	if v == nil {
		return value, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Get returns the value.
func (v *Value[T]) Get() T {
	value, _ := v.Load()
	return value
}

// Store replaces the value, which nobody may change afterwards.
func (v *Value[T]) Store(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed != nil {
		close(v.changed)
	}
	v.value, v.changed = value, nil
}
