package config

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// Limits on regular expressions. A cost is about one instruction of the program that every client compiles.
const (
	maxRegexLength     = 1024
	maxRegexCost       = 10_000
	maxObjectRegexCost = 500_000

	// These two are costly to parse, before there is any program to measure.
	unicodeClassCost = 100
	foldedRangeCost  = 5000
)

var (
	foldFlag  = regexp.MustCompile(`\(\?[imsU]*i`)
	wideRange = regexp.MustCompile(`-(\\x\{|[^\x00-\xff])`)
)

// validateRegex never compiles the expression, since a short one can have millions of instructions.
func validateRegex(r *report, path, expression string) {
	if length := len(expression); length == 0 || length > maxRegexLength {
		r.refuse(path, "expected 1 to %d characters, found %d", maxRegexLength, length)
		return
	}
	if r.regexCost > maxObjectRegexCost {
		return
	}
	cost := unicodeClassCost * (strings.Count(expression, `\p`) + strings.Count(expression, `\P`))
	if ranges := len(wideRange.FindAllStringIndex(expression, -1)); ranges > 0 && foldFlag.MatchString(expression) {
		cost += foldedRangeCost * ranges
		expression = foldFlag.ReplaceAllString(expression, "(?s") // It is as valid with another flag, and quick to parse.
	}
	if cost <= maxRegexCost {
		parsed, err := syntax.Parse(expression, syntax.Perl)
		if err != nil {
			r.regexCost += cost
			r.refuse(path, "%s", err)
			return
		}
		// Clients anchor the expression, which an unclosed \Q would defeat.
		if strings.Contains(expression, `\Q`) {
			if _, err := syntax.Parse("^(?:"+expression+")$", syntax.Perl); err != nil {
				r.cannotServe(path, "%s", err)
			}
		}
		cost += instructions(parsed)
	}
	switch r.regexCost += cost; {
	case cost > maxRegexCost:
		r.cannotServe(path, "the expression is too heavy: it counts as %d instructions, and the limit is %d", cost, maxRegexCost)
	case r.regexCost > maxObjectRegexCost:
		r.cannotServe(path, "with those before it, the object's expressions count as more than %d instructions", maxObjectRegexCost)
	}
}

// instructions estimates the size of an expression's program, in which a repeat is written out.
func instructions(expression *syntax.Regexp) int {
	size := 1
	if expression.Op == syntax.OpLiteral {
		size = len(expression.Rune)
	}
	for _, part := range expression.Sub {
		size += instructions(part)
	}
	if expression.Op == syntax.OpRepeat {
		size = (size - 1) * max(1, expression.Min, expression.Max)
	}
	return size
}
