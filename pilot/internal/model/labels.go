package model

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
)

// Labels is an immutable label set. Equal sets are ==. The zero value is empty.
type Labels struct {
	// pairs holds length-prefixed keys and values, sorted by key.
	pairs string
}

// recentLabels lets replicas, which come at about one time, share the memory of their labels.
// To intern every set would cost more than that saves wherever a service has few replicas.
var recentLabels [1024]atomic.Pointer[Labels]

// longestRecent bounds what recentLabels keeps alive.
const longestRecent = 2 << 10

var labelSeed = maphash.MakeSeed()

// NewLabels copies a label map.
func NewLabels(labels map[string]string) Labels {
	if len(labels) == 0 {
		return Labels{}
	}
	var pairs []byte
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		for _, text := range [...]string{key, labels[key]} {
			pairs = append(binary.AppendUvarint(pairs, uint64(len(text))), text...)
		}
	}
	slot := &recentLabels[maphash.Bytes(labelSeed, pairs)%uint64(len(recentLabels))]
	if recent := slot.Load(); recent != nil && recent.pairs == string(pairs) {
		return *recent
	}
	made := Labels{string(pairs)}
	if len(pairs) <= longestRecent {
		slot.Store(new(made))
	}
	return made
}

// Empty reports whether the set has no label.
func (l Labels) Empty() bool { return l == Labels{} }

// All yields the labels in key order.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for rest := l.pairs; rest != ""; {
			var key, value string
			key, rest = cutPrefixed(rest)
			value, rest = cutPrefixed(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

// Lookup returns a label's value, and whether it is set.
func (l Labels) Lookup(key string) (string, bool) {
	for k, value := range l.All() {
		if k == key {
			return value, true
		}
	}
	return "", false
}

// Get returns a label's value, or "".
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

// Contains reports whether l has every label of subset. Every set contains the empty one.
func (l Labels) Contains(subset Labels) bool {
	for key, want := range subset.All() {
		if got, ok := l.Lookup(key); !ok || got != want {
			return false
		}
	}
	return true
}

// Equal is ==, for comparison libraries.
func (l Labels) Equal(other Labels) bool { return l == other }

func (l Labels) String() string {
	var pairs []string
	for key, value := range l.All() {
		pairs = append(pairs, key+"="+value)
	}
	return strings.Join(pairs, ",")
}

// MarshalJSON writes the labels as an object.
func (l Labels) MarshalJSON() ([]byte, error) { return json.Marshal(maps.Collect(l.All())) }

// UnmarshalJSON reads what MarshalJSON writes.
func (l *Labels) UnmarshalJSON(data []byte) error {
	var labels map[string]string
	err := json.Unmarshal(data, &labels)
	*l = NewLabels(labels)
	return err
}

func cutPrefixed(encoded string) (text, rest string) {
	length, width := binary.Uvarint([]byte(encoded[:min(len(encoded), binary.MaxVarintLen32)]))
	end := width + int(length)
	return encoded[width:end], encoded[end:]
}

// With returns the labels of both sets. Where they differ, it has those of more.
func (l Labels) With(more Labels) Labels {
	if l.Empty() || more.Empty() {
		return cmp.Or(l, more)
	}
	labels := maps.Collect(l.All())
	maps.Insert(labels, more.All())
	return NewLabels(labels)
}
