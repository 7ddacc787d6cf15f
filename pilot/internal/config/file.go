package config

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	keptEffect    = "the file's last good content, if any, stays in force"
	skippedEffect = "the document is skipped, and no object that this file held is removed"
)

// File is the outcome of reading one file.
type File struct {
	// Results holds the objects of the kinds that pilotd acts on, in order.
	Results []Result
	// Findings holds what concerns no such object.
	Findings []model.Finding
	// Partial is set if some or all of the file could not be read, so that an
	// object's absence from Results does not mean that it was removed.
	Partial bool
	// Services holds the Kubernetes Services, unread.
	Services []Manifest

	skipped int
}

// ParseFile reads and validates the YAML or JSON documents in data. The
// objects belong to cluster, and path only serves to name the file.
func ParseFile(path, cluster string, data []byte) File {
	documents, err := parseDocuments(path, data)
	if err != nil {
		return unreadableFile(model.Error, model.ObjectRef{File: path, Line: err.line}, err.cause)
	}
	var file File
	for _, document := range documents {
		file.add(model.ObjectRef{File: path, Cluster: cluster}, document)
	}
	return file
}

func unreadableFile(severity model.Severity, place model.ObjectRef, cause string) File {
	return File{Partial: true, Findings: []model.Finding{{Severity: severity, Object: place, Cause: cause, Effect: keptEffect}}}
}

func parseDocuments(path string, data []byte) ([]*node, *syntaxError) {
	if len(data) > maxFileBytes {
		return nil, &syntaxError{cause: fmt.Sprintf("the file is larger than %d MiB", maxFileBytes>>20)}
	}
	data, err := plainText(data)
	if err != nil {
		return nil, err
	}
	namedJSON := strings.EqualFold(filepath.Ext(path), ".json")
	if start := bytes.TrimSpace(data); len(start) == 0 || !namedJSON && start[0] != '{' && start[0] != '[' {
		return parseYAML(data)
	}
	documents, jsonErr := parseJSON(data)
	if jsonErr == nil {
		return documents, nil
	}
	// YAML's flow style starts as JSON does, and covers JSON with trailing commas.
	if documents, err = parseYAML(data); err != nil && namedJSON {
		return nil, jsonErr
	}
	return documents, err
}

// add reads one document, or one item of a list.
func (f *File) add(ref model.ObjectRef, root *node) {
	ref.Line = root.line
	name, apiVersion := root.get("kind").text, root.get("apiVersion").text
	group, _, _ := strings.Cut(apiVersion, "/")
	switch items, kind := root.get("items"), FindKind(name); {
	case root.typ == nullNode:
	case root.typ == listNode:
		for _, item := range root.items {
			f.add(ref, item)
		}
	case root.typ != mapNode:
		f.skip(model.Error, ref, "expected an object with apiVersion and kind, found "+root.describe())
	case secondKindLine(root) > 0:
		ref.Line = secondKindLine(root)
		f.skip(model.Error, ref, `kind is given twice (is a "---" line missing between two objects?)`)
	case strings.HasSuffix(name, "List") && items.typ == listNode:
		f.add(ref, items)
	case name == "List":
		f.skip(model.Error, ref, "items: expected a list, found "+items.describe())
	case name == "" || apiVersion == "":
		severity := model.Warning
		if kind != nil || isIstioGroup(group) {
			severity = model.Error
		}
		f.skip(severity, ref, "the document needs both apiVersion and kind")
	case kind != nil && (isIstioGroup(group) || suggest(group, []string{kind.Group}) != "" || group == apiVersion):
		f.addObject(kind, ref, root)
	case name == "Service" && apiVersion == "v1":
		f.Services = append(f.Services, Manifest{ref, root})
	case isIstioGroup(group):
		f.addUnsupported(ref, root)
	}
}

func (f *File) addObject(kind *Kind, ref model.ObjectRef, root *node) {
	name := root.get("metadata").get("name")
	ref.Kind = kind.Name
	if !isObjectName(name.text) {
		ref.Line = name.line
		f.skip(model.Error, ref, "metadata.name: expected a name, found "+name.describe())
		return
	}
	ref.Name = name.text
	// An object whose namespace is invalid gets refused, and may be any that the file held.
	if namespace := namespaceOf(root); isNamespace(namespace) {
		ref.Namespace = namespace
	} else {
		f.Partial = true
	}
	r := &report{object: &Object{Ref: ref, lines: map[string]int{}}}
	r.read(kind, root)
	f.Results = append(f.Results, r.result())
}

// addUnsupported tells a misspelt kind from one that pilotd does not act on.
func (f *File) addUnsupported(ref model.ObjectRef, root *node) {
	kind := root.get("kind")
	ref.Line = kind.line
	if !slices.Contains(istioKinds, kind.text) {
		f.skip(model.Error, ref, "unknown kind "+kind.describe()+suggest(kind.text, istioKinds))
		return
	}
	if name, namespace := root.get("metadata").get("name").text, namespaceOf(root); isObjectName(name) && isNamespace(namespace) {
		ref.Namespace, ref.Name = namespace, name
	}
	f.Findings = append(f.Findings, model.Finding{
		Severity: model.Warning, Object: ref, Cause: "pilotd does not act on kind " + kind.describe(), Effect: "the object is ignored",
	})
}

func (f *File) skip(severity model.Severity, ref model.ObjectRef, cause string) {
	f.Partial = true
	if f.skipped++; f.skipped <= maxFindings {
		f.Findings = append(f.Findings, model.Finding{Severity: severity, Object: ref, Cause: cause, Effect: skippedEffect})
	}
}

func isIstioGroup(group string) bool { return strings.HasSuffix(group, ".istio.io") }

func secondKindLine(root *node) int {
	seen := false
	for _, m := range root.members {
		if m.key == "kind" && seen {
			return m.line
		}
		seen = seen || m.key == "kind"
	}
	return 0
}
