package model

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// ObjectRef says which object something came from. Any part may be empty.
type ObjectRef struct {
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
}

// String gives "file:line: Kind namespace/name in cluster c", without the parts that are unset.
func (r ObjectRef) String() string {
	place := r.File
	if r.Line > 0 {
		place += ":" + strconv.Itoa(r.Line)
	}
	object := joinSet(" ", r.Kind, joinSet("/", r.Namespace, r.Name))
	if r.Cluster != "" && r.File == "" {
		object += " in cluster " + r.Cluster
	}
	return joinSet(": ", place, object)
}

// Severity tells input that was refused from input that is served differently than written.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding reports something that was refused, ignored or approximated.
type Finding struct {
	Severity Severity  `json:"severity"`
	Object   ObjectRef `json:"object"`
	// Field is a path such as spec.ports[0].number. It is empty for the object as a whole.
	Field string `json:"field,omitempty"`
	// Cause says what is wrong, and Effect what pilotd does about it.
	Cause  string `json:"cause"`
	Effect string `json:"effect"`
}

func (f Finding) String() string {
	return joinSet(": ", f.Object.String(), f.Field, joinSet("; ", f.Cause, f.Effect))
}

// SortFindings orders findings by place, and drops repeats.
func SortFindings(findings []Finding) []Finding {
	type worded struct {
		*Finding
		text string
	}
	order := make([]worded, len(findings))
	for i := range findings {
		order[i] = worded{&findings[i], findings[i].String()}
	}
	slices.SortFunc(order, func(a, b worded) int {
		return cmp.Or(cmp.Compare(a.Object.File, b.Object.File), cmp.Compare(a.Object.Line, b.Object.Line), cmp.Compare(a.text, b.text))
	})
	findings = slices.Clone(findings)
	for i, next := range order {
		findings[i] = *next.Finding
	}
	return slices.Compact(findings)
}

// Findings holds the findings that are current. Each belongs to an owner, named
// by the caller, who replaces its own whenever it looks at its input again.
type Findings struct {
	log *slog.Logger

	mu      sync.Mutex
	byOwner map[string][]Finding
}

// NewFindings returns an empty set that logs each finding when it first appears.
func NewFindings(log *slog.Logger) *Findings {
	return &Findings{log: log, byOwner: map[string][]Finding{}}
}

// Set replaces an owner's findings.
func (f *Findings) Set(owner string, findings ...Finding) {
	f.mu.Lock()
	previous := f.byOwner[owner]
	if len(findings) == 0 {
		delete(f.byOwner, owner)
	} else {
		f.byOwner[owner] = slices.Clone(findings)
	}
	f.mu.Unlock()

	logged := make(map[Finding]bool, len(previous))
	for _, finding := range previous {
		logged[finding] = true
	}
	for _, finding := range findings {
		if logged[finding] {
			continue
		}
		level := slog.LevelWarn
		if finding.Severity == Error {
			level = slog.LevelError
		}
		f.log.Log(context.Background(), level, "finding", "detail", finding.String())
	}
}

// Clear removes the findings of every owner whose name starts with prefix.
func (f *Findings) Clear(prefix string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for owner := range f.byOwner {
		if strings.HasPrefix(owner, prefix) {
			delete(f.byOwner, owner)
		}
	}
}

// List returns all findings, sorted.
func (f *Findings) List() []Finding {
	all := []Finding{}
	f.mu.Lock()
	for _, findings := range f.byOwner {
		all = append(all, findings...)
	}
	f.mu.Unlock()
	return SortFindings(all)
}

func joinSet(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// ObjectID names an object of the local cluster, wherever it is written.
type ObjectID struct {
	Kind, Namespace, Name string
}

// ID leaves out where the object is.
func (r ObjectRef) ID() ObjectID { return ObjectID{r.Kind, r.Namespace, r.Name} }
