package webhook

import "encoding/json"

// patch is a JSON Patch that only adds. Fields that this build's API types lack therefore survive it.
type patch []addition

type addition struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// appendTo adds items to the end of the list at path, which now holds existing.
func appendTo[T any](p *patch, path string, existing []T, items ...T) {
	if len(existing) == 0 && len(items) > 0 {
		*p = append(*p, addition{"add", path, encode(items)})
		return
	}
	for _, item := range items {
		*p = append(*p, addition{"add", path + "/-", encode(item)})
	}
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value) // Kubernetes' types and patches can always be encoded.
	return data
}
