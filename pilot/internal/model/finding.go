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
	Code     Code      `json:"code"`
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

// Tagged is String with the code, by which a reader can look the finding up or silence it.
func (f Finding) Tagged() string { return f.String() + " [" + string(f.withDefaultCode().Code) + "]" }

// SortFindings orders findings by place, drops repeats, and gives each a code.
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
		findings[i] = next.withDefaultCode()
	}
	return slices.Compact(findings)
}

// Findings holds the findings that are current. Each belongs to an owner, named
// by the caller, who replaces its own whenever it looks at its input again.
type Findings struct {
	log *slog.Logger

	mu      sync.Mutex
	byOwner map[string][]Finding
	// silences counts the findings that hide others, and version the changes.
	silences map[silence]int
	version  uint64
}

// NewFindings returns an empty set that logs each finding when it first appears.
func NewFindings(log *slog.Logger) *Findings {
	return &Findings{log: log, byOwner: map[string][]Finding{}, silences: map[silence]int{}}
}

// Set replaces an owner's findings.
func (f *Findings) Set(owner string, findings ...Finding) {
	for _, finding := range f.replace(owner, findings) {
		level := slog.LevelWarn
		if finding.Severity == Error {
			level = slog.LevelError
		}
		f.log.Log(context.Background(), level, "finding", "detail", finding.String(), "code", finding.withDefaultCode().Code)
	}
}

// replace returns the findings that are new, and are to be shown.
func (f *Findings) replace(owner string, findings []Finding) (added []Finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	previous := f.byOwner[owner]
	if slices.Equal(previous, findings) {
		return nil
	}
	f.remove(owner)
	if len(findings) > 0 {
		f.byOwner[owner] = slices.Clone(findings)
	}
	f.countSilences(findings, 1)
	known := make(map[Finding]bool, len(previous))
	for _, finding := range previous {
		known[finding] = true
	}
	return slices.DeleteFunc(slices.Clone(findings), func(finding Finding) bool { return known[finding] || f.silences[finding.silence()] > 0 })
}

func (f *Findings) remove(owner string) {
	f.countSilences(f.byOwner[owner], -1)
	delete(f.byOwner, owner)
	f.version++
}

func (f *Findings) countSilences(findings []Finding, step int) {
	for _, finding := range findings {
		if key := finding.silence(); finding.Severity == silencing {
			if f.silences[key] += step; f.silences[key] == 0 {
				delete(f.silences, key)
			}
		}
	}
}

// Version differs whenever List may.
func (f *Findings) Version() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version
}

// Clear removes the findings of every owner whose name starts with prefix.
func (f *Findings) Clear(prefix string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for owner := range f.byOwner {
		if strings.HasPrefix(owner, prefix) {
			f.remove(owner)
		}
	}
}

// List returns all findings that are not silenced, sorted.
func (f *Findings) List() []Finding { return SortFindings(Unsilenced(f.all())) }

// ListWithSilenced is List as it would be without any annotation.
func (f *Findings) ListWithSilenced() []Finding {
	return SortFindings(slices.DeleteFunc(f.all(), func(finding Finding) bool { return finding.Severity == silencing }))
}

func (f *Findings) all() []Finding {
	all := []Finding{}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, findings := range f.byOwner {
		all = append(all, findings...)
	}
	return all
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
