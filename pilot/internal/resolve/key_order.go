package resolve

import (
	"encoding/binary"
	"strings"
)

// keyOrder says from which end a tree reads its keys.
type keyOrder interface {
	less(a, b treeItem) bool
	// cut reports whether a key starts, at that end, with some text.
	cut(key, start string) (rest string, found bool)
}

type fromStart struct{}

func (fromStart) less(a, b treeItem) bool { return a.key < b.key }

func (fromStart) cut(key, start string) (string, bool) { return strings.CutPrefix(key, start) }

// fromEnd puts the hosts under a wildcard side by side, without a reversed copy of each for every lookup.
type fromEnd struct{}

func (fromEnd) less(first, second treeItem) bool {
	a, b := first.key, second.key
	for len(a) >= 8 && len(b) >= 8 { // Hosts have long ends in common.
		x, y := binary.LittleEndian.Uint64([]byte(a[len(a)-8:])), binary.LittleEndian.Uint64([]byte(b[len(b)-8:]))
		if x != y {
			return x < y
		}
		a, b = a[:len(a)-8], b[:len(b)-8]
	}
	for a != "" && b != "" {
		if x, y := a[len(a)-1], b[len(b)-1]; x != y {
			return x < y
		}
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) < len(b)
}

func (fromEnd) cut(key, start string) (string, bool) { return strings.CutSuffix(key, start) }
