package cel

import (
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxProgramSize leaves room, within Envoy's 100 instructions, for what RE2 puts around a pattern.
	maxProgramSize = 90
	// nonASCIISize is for the instructions that take any character of several bytes.
	nonASCIISize = 10
)

// checkPattern reports why Envoy may not compile a regular expression within an expression.
func checkPattern(pattern string) error {
	// Go and RE2 differ in the classes that they know, and in how a group is named.
	if strings.ContainsFunc(pattern, func(c rune) bool { return c >= utf8.RuneSelf }) ||
		slices.ContainsFunc([]string{`\p`, `\P`, `\x{`, "(?P", "(?<"}, func(part string) bool { return strings.Contains(pattern, part) }) {
		return errors.New("a regular expression has a named group, or more than ASCII")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err == nil && programSize(parsed) > maxProgramSize {
		return errors.New("a regular expression is too large, or repeats what may be empty")
	}
	return err
}

// programSize overestimates RE2's program.
func programSize(pattern *syntax.Regexp) int {
	size := 1
	switch pattern.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		size += nonASCIISize
	case syntax.OpLiteral:
		for _, c := range pattern.Rune {
			size += utf8.RuneLen(c)
			if pattern.Flags&syntax.FoldCase != 0 && (c >= utf8.RuneSelf || strings.ContainsRune("KSks", c)) { // These fold beyond ASCII.
				size += nonASCIISize
			}
		}
	case syntax.OpCharClass:
		for ends := range slices.Chunk(pattern.Rune, 2) {
			switch {
			case ends[1] < utf8.RuneSelf:
				size++
			case ends[0] <= utf8.RuneSelf && ends[1] == unicode.MaxRune:
				size += nonASCIISize
			default:
				size += 3 * nonASCIISize
			}
		}
	case syntax.OpCapture, syntax.OpAlternate, syntax.OpStar:
		size += 1 + len(pattern.Sub)
	}
	for _, part := range pattern.Sub {
		size += programSize(part)
	}
	if slices.Contains([]syntax.Op{syntax.OpStar, syntax.OpPlus, syntax.OpRepeat}, pattern.Op) && mayBeEmpty(pattern.Sub[0]) {
		return maxProgramSize + 1 // RE2 unfolds such a loop to a size that is hard to foresee.
	}
	if pattern.Op == syntax.OpRepeat {
		size *= max(1, pattern.Min, pattern.Max)
	}
	return min(size, maxProgramSize+1)
}

func mayBeEmpty(pattern *syntax.Regexp) bool {
	switch pattern.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpConcat:
		return !slices.ContainsFunc(pattern.Sub, func(part *syntax.Regexp) bool { return !mayBeEmpty(part) })
	case syntax.OpAlternate, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(pattern.Sub, mayBeEmpty)
	case syntax.OpRepeat:
		return pattern.Min == 0 || mayBeEmpty(pattern.Sub[0])
	default:
		return true
	}
}
