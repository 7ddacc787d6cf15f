package ir

import "unique"

// Optional is a value that may be unset, which is its zero. It takes one word,
// and those with equal values are ==. So cmp.Or picks the first that is set.
type Optional[T comparable] struct {
	// value holds a T. A Handle[T] would put the code of package unique in the program once for each T, at 1 MB in all.
	value unique.Handle[any]
}

// Some returns an Optional that is set.
func Some[T comparable](value T) Optional[T] { return Optional[T]{unique.Make[any](value)} }

// UnlessZero leaves the zero value unset. It suits a large part of a value that seldom has it.
func UnlessZero[T comparable](value T) (none Optional[T]) {
	if value == none.Get() {
		return none
	}
	return Some(value)
}

// IsSet tells a zero value that was written from none.
func (o Optional[T]) IsSet() bool { return o != Optional[T]{} }

// Or returns the value, or fallback if there is none.
func (o Optional[T]) Or(fallback T) T {
	if !o.IsSet() {
		return fallback
	}
	return o.value.Value().(T)
}

// Get returns the value, or zero if there is none.
func (o Optional[T]) Get() (value T) { return o.Or(value) }
