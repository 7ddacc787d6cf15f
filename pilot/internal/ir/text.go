package ir

import (
	"regexp"
	"strings"
)

// TextKind is a way to match text.
type TextKind string

// The ways to match. A Prefix is of bytes, and Segments one of whole parts of a path, without a last slash.
// A Regex is RE2, and must match the whole text.
const (
	AnyText  TextKind = ""
	Exact    TextKind = "exact"
	Prefix   TextKind = "prefix"
	Segments TextKind = "segments"
	Suffix   TextKind = "suffix"
	Regex    TextKind = "regex"
)

// TextMatch is a condition on a path, a header's value or a name. The zero value matches anything.
type TextMatch struct {
	Kind  TextKind
	Value string
}

// Matches reports whether text meets the condition.
func (m TextMatch) Matches(text string, compiled Regexps) bool {
	switch m.Kind {
	case Exact:
		return text == m.Value
	case Prefix:
		return strings.HasPrefix(text, m.Value)
	case Segments:
		return text == m.Value || strings.HasPrefix(text, m.Value+"/")
	case Suffix:
		return strings.HasSuffix(text, m.Value)
	case Regex:
		return compiled.match(m.Value, text)
	default:
		return true
	}
}

// Covers reports whether m is known to match all that other does.
func (m TextMatch) Covers(other TextMatch, compiled Regexps) bool {
	return m.Kind == AnyText || m == other || other.Kind == Exact && m.Matches(other.Value, compiled) ||
		m.Kind == Prefix && other.Kind == Prefix && m.Matches(other.Value, compiled)
}

// AsPath returns the zero value for a condition that every path meets.
func (m TextMatch) AsPath() TextMatch {
	if m == (TextMatch{Prefix, "/"}) {
		return TextMatch{}
	}
	return m
}

// Regexps keeps regular expressions compiled, for a caller that tries them often. It may be nil.
type Regexps map[string]*regexp.Regexp

func (x Regexps) match(expression, text string) bool {
	compiled, known := x[expression]
	if !known {
		compiled, _ = regexp.Compile("^(?:" + expression + ")$")
		if x != nil {
			x[expression] = compiled
		}
	}
	return compiled != nil && compiled.MatchString(text)
}
