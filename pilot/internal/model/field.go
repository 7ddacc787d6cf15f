package model

import (
	"fmt"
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
