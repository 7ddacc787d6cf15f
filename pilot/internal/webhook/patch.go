package webhook

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// patch is a JSON Patch that names only what it changes. Fields that this build's API types lack therefore survive it.
type patch []operation

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// appendTo adds items to the end of the list at path, which now holds existing.
func appendTo[T any](p *patch, path string, existing []T, items ...T) {
	if len(existing) == 0 && len(items) > 0 {
		*p = append(*p, operation{"add", path, encode(items)})
		return
	}
	for _, item := range items {
		*p = append(*p, operation{"add", path + "/-", encode(item)})
	}
}

// prependTo adds items to the start of the list at path, which now holds existing.
func prependTo[T any](p *patch, path string, existing []T, items ...T) {
	if len(existing) == 0 {
		appendTo(p, path, existing, items...)
		return
	}
	for _, item := range slices.Backward(items) {
		put(p, path+"/0", item)
	}
}

func put[T any](p *patch, path string, value T) {
	*p = append(*p, operation{"add", path, encode(value)})
}

func (p *patch) remove(path string) { *p = append(*p, operation{Op: "remove", Path: path}) }

// setKeys puts entries in the map at path, which now holds existing. No key may have a tilde.
func (p *patch) setKeys(path string, existing, entries map[string]string) {
	if len(existing) == 0 && len(entries) > 0 {
		*p = append(*p, operation{"add", path, encode(entries)})
		return
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		*p = append(*p, operation{"add", path + "/" + strings.ReplaceAll(key, "/", "~1"), encode(entries[key])})
	}
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value) // Kubernetes' types and patches can always be encoded.
	return data
}
