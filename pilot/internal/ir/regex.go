package ir

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// Limits on regular expressions. A cost is about one instruction of the program that every client compiles.
const (
	MaxRegexLength = 1024
	MaxRegexCost   = 10_000

	// These two are costly to parse, before there is any program to measure.
	unicodeClassCost = 100
	foldedRangeCost  = 5000
)

var (
	foldFlag  = regexp.MustCompile(`\(\?[imsU]*i`)
	wideRange = regexp.MustCompile(`-(\\x\{|[^\x00-\xff])`)
)

// RegexWeight counts what makes an expression slow to parse.
type RegexWeight struct {
	UnicodeClasses, FoldedRanges int
}

// WeighRegex does not parse the expression.
func WeighRegex(expression string) RegexWeight {
	w := RegexWeight{UnicodeClasses: strings.Count(expression, `\p`) + strings.Count(expression, `\P`)}
	if foldFlag.MatchString(expression) {
		w.FoldedRanges = len(wideRange.FindAllStringIndex(expression, -1))
	}
	return w
}

// Cost is to be added to that of the expression's program.
func (w RegexWeight) Cost() int {
	return unicodeClassCost*w.UnicodeClasses + foldedRangeCost*w.FoldedRanges
}

// Parse gives an expression of this weight's shape, though it may lose the flag that ignores case:
// it is as valid with another flag, and then quick to parse.
func (w RegexWeight) Parse(expression string) (*syntax.Regexp, error) {
	if w.FoldedRanges > 0 {
		expression = foldFlag.ReplaceAllString(expression, "(?s")
	}
	return syntax.Parse(expression, syntax.Perl)
}
