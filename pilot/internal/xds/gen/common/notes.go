package common

import (
	"fmt"
	"iter"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// maxNotes is high, since these are not typos that get fixed a screenful at a time.
const maxNotes = 500

// Notes takes down what a lowering leaves out or approximates, below one field of an object. The zero value
// takes down nothing, so the same code lowers a rule for a client and yields its Findings.
type Notes struct {
	book *notebook
	path string
	code model.Code
}

type notebook struct {
	source   *ir.Source
	findings []model.Finding
	extra    int
}

// NewNotes starts at the top of an object.
func NewNotes(source *ir.Source) Notes { return Notes{book: &notebook{source: source}} }

// Coded returns notes whose findings have a code.
func (n Notes) Coded(code model.Code) Notes {
	n.code = code
	return n
}

// At goes down to a field, which may be "" for the same one.
func (n Notes) At(field string) Notes {
	if n.book != nil {
		n.path = strings.Trim(n.path+"."+field, ".")
	}
	return n
}

// Item goes down to an item of a list.
func (n Notes) Item(list string, index int) Notes {
	if n.book != nil {
		n.path = model.ItemPath(n.At(list).path, index)
	}
	return n
}

// Warn notes that a field does not take effect as it is written.
func (n Notes) Warn(field, cause, effect string) {
	switch {
	case n.book == nil:
	case len(n.book.findings) < maxNotes:
		n.book.findings = append(n.book.findings, n.book.source.Finding(model.Warning, n.At(field).path, cause, effect).Coded(n.code))
	default:
		n.book.extra++
	}
}

// Findings returns all that was noted about the object.
func (n Notes) Findings() []model.Finding {
	if n.book.extra == 0 {
		return n.book.findings
	}
	cause := fmt.Sprintf("%d more fields are left out or approximated", n.book.extra)
	return append(n.book.findings, n.book.source.Finding(model.Warning, "spec", cause, "they are not listed"))
}

// Drop unsets a field that the client cannot act on and, if it was set, says so.
func Drop[T comparable](n Notes, value *T, field, cause, effect string) {
	var unset T
	if *value != unset {
		n.Warn(field, cause, effect)
		*value = unset
	}
}

// MeshRoutes yields those of a RouteSet for the mesh's own clients, with the notes for each.
func MeshRoutes(set *ir.RouteSet, n Notes) iter.Seq2[*ir.HTTPRoute, Notes] {
	return func(yield func(*ir.HTTPRoute, Notes) bool) {
		for i := range set.HTTP {
			if !set.Gateways.IncludeMesh() || !yield(&set.HTTP[i], n.Item("spec.http", i)) {
				return
			}
		}
	}
}

// MeshMatches is MeshRoutes for a route's matches.
func MeshMatches(route *ir.HTTPRoute, n Notes) iter.Seq2[ir.RequestMatch, Notes] {
	return func(yield func(ir.RequestMatch, Notes) bool) {
		for i, match := range route.Matches {
			if match.Gateways.IncludeMesh() && !yield(match.RequestMatch, n.Item("match", i)) {
				return
			}
		}
	}
}

// Unresolved returns a route's action with a stand-in for each destination and mirror, in
// its place. A lowering makes the same notes of that as it would of the real thing.
func Unresolved(route *ir.HTTPRoute) resolve.RouteRule {
	targets := make([]resolve.Target, len(route.Destinations))
	for i, to := range route.Destinations {
		if to.Weight > 0 || len(targets) == 1 {
			targets[i].Headers = to.Headers
		}
	}
	mirrors := make([]resolve.Mirror, len(route.Mirrors))
	return resolve.RouteRule{Targets: model.ListOf(targets...), Mirrors: model.ListOf(mirrors...), HTTPAction: route.HTTPAction}
}
