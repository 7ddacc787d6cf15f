package config

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// This file serves callers that read files once, and watch nothing.

// ListFolder returns the files that WatchDir would read, and an error for each path that it could not look at.
func ListFolder(dir string) ([]string, []model.Finding, error) {
	l, err := listFolder(dir, func(string) {})
	if err != nil {
		return nil, nil, err
	}
	var paths []string
	for _, file := range l.files {
		paths = append(paths, file.path)
	}
	var findings []model.Finding
	for _, path := range slices.Sorted(maps.Keys(l.unknown)) {
		findings = append(findings, Unreadable(path, l.unknown[path]))
	}
	return paths, findings, nil
}

// Unreadable is the finding for a path that could not be read.
func Unreadable(path string, err error) model.Finding {
	return model.Finding{
		Severity: model.Error, Object: model.ObjectRef{File: path}, Cause: "cannot read it: " + reason(err).Error(), Effect: "it is not checked",
	}
}

// Empty is the finding for a file of zero bytes, which is what a failed write leaves.
func Empty(path string) model.Finding {
	return model.Finding{Severity: model.Warning, Object: model.ObjectRef{File: path}, Cause: "the file is empty", Effect: "nothing that it was to hold is in force"}
}

// ReadAll reads up to just past the size that ParseFile accepts.
func ReadAll(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, maxFileBytes+1)) }

// Load makes files the store's folder. Of two definitions of an object, the earlier one stands.
func (s *Store) Load(files []File) {
	results := map[Key][]*Result{}
	for _, file := range files {
		for i, result := range file.Results {
			results[keyOf(result.Ref)] = append(results[keyOf(result.Ref)], &file.Results[i])
		}
	}
	s.apply(update{results: results, complete: true})
}

// Manifest is a Kubernetes Service in a file. A server takes Services only from a cluster.
type Manifest struct {
	place model.ObjectRef
	root  *node
}

// Decode fills target as encoding/json does. The result's Object has no Spec, and serves to place findings.
func (m Manifest) Decode(target any) Result {
	d := newDecoder(&Object{Ref: m.place, lines: map[string]int{}})
	ref, name := &d.object.Ref, m.root.get("metadata").get("name")
	data, err := json.Marshal(d.plain("", m.root))
	if err == nil {
		err = json.Unmarshal(data, target)
	}
	ref.Kind = m.root.get("kind").text
	switch namespace := namespaceOf(m.root); {
	case !istio.IsObjectName(name.text):
		d.Refuse("metadata.name", "expected a name, found %s", name.describe())
	case !istio.IsNamespace(namespace):
		d.Refuse("metadata.namespace", "%.60q is not a namespace name", namespace)
	default:
		ref.Namespace, ref.Name = namespace, name.text
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		d.Refuse(mistyped.Field, "a value of type %.60s does not fit here", mistyped.Value)
	} else if err != nil {
		d.Refuse("", "%.200s", err)
	}
	return d.result()
}

// plain returns a node as encoding/json would hold it, and notes the lines of its fields.
func (d *decoder) plain(path string, n *node) any {
	switch n.typ {
	case mapNode:
		values := map[string]any{}
		for _, m := range n.members {
			d.locate(model.ChildPath(path, m.key), m.line)
			values[m.key] = d.plain(model.ChildPath(path, m.key), m.value)
		}
		return values
	case listNode:
		values := make([]any, len(n.items))
		for i, item := range n.items {
			d.locate(model.ItemPath(path, i), item.line)
			values[i] = d.plain(model.ItemPath(path, i), item)
		}
		return values
	case textNode:
		return n.text
	case numberNode:
		return json.Number(n.text)
	case boolNode:
		return n.text == "true"
	default:
		return nil
	}
}
