package model

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// ChildPath returns the field path of a mapping's member. It quotes a key that would not read as one part of a path.
func ChildPath(path, key string) string {
	if quoted := fmt.Sprintf("%.317q", key); key == "" || len(quoted) != len(key)+2 || strings.ContainsAny(key, ".[ ") {
		return path + "[" + quoted + "]"
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

// ItemPath returns the field path of a list's item.
func ItemPath(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }

// PathAndParents yields a field path such as spec.ports[0].number, and then each that leads to it.
func PathAndParents(field string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for field != "" && yield(field) {
			field = field[:max(0, strings.LastIndexAny(field, ".["))]
		}
	}
}

// FieldLines holds the line of each field path of an object. It is nil unless the object is from a file.
type FieldLines map[string]int

// Locate points a reference at a field's line or, if the field is absent, at that of its nearest parent.
func (l FieldLines) Locate(ref ObjectRef, field string) ObjectRef {
	for path := range PathAndParents(field) {
		if line, ok := l[path]; ok {
			ref.Line = line
			break
		}
	}
	return ref
}
