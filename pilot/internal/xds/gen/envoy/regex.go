package envoy

import (
	"errors"
	"regexp/syntax"
	"slices"
	"unicode/utf8"

	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// maxRegexSize is within the memory that RE2 allows one program.
const maxRegexSize = 600_000

// lowerText puts a regular expression in a form that RE2 compiles.
func lowerText(text *ir.TextMatch) (err error) {
	if text.Kind == ir.Regex {
		text.Value, err = forRE2(text.Value)
	}
	return err
}

func forRE2(expression string) (string, error) {
	weight := ir.WeighRegex(expression)
	classes := ir.RegexWeight{UnicodeClasses: weight.UnicodeClasses}
	if expression == "" || len(expression) > ir.MaxRegexLength || classes.Cost() > ir.MaxRegexCost || weight.UnicodeClasses > 0 && weight.FoldedRanges > 0 {
		return "", errors.New("the expression is empty or too heavy")
	}
	parsed, err := weight.Parse(expression)
	switch {
	case err != nil:
		return "", err
	case re2Size(parsed) > maxRegexSize:
		return "", errors.New("the expression is too heavy for RE2")
	case weight.UnicodeClasses > 0:
		return parsed.String(), nil // Go knows more names of classes than RE2, so they are spelt out.
	default:
		return expression, nil
	}
}

// stringMatcher takes a match that has been lowered.
func stringMatcher(match ir.TextMatch) *matcherv3.StringMatcher {
	matcher := common.StringMatcher(match)
	allowLarge(matcher.GetSafeRegex())
	return matcher
}

// re2Size overestimates RE2's program. Unlike Go's, that matches bytes, so a class costs by its ranges.
func re2Size(expression *syntax.Regexp) int {
	const anyRange = 2 * utf8.UTFMax * utf8.UTFMax
	size := 2
	switch expression.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		size += anyRange
	case syntax.OpLiteral:
		size += 2 * utf8.UTFMax * len(expression.Rune)
	case syntax.OpCharClass:
		for ends := range slices.Chunk(expression.Rune, 2) {
			bytes := max(utf8.RuneLen(ends[1]), 1)
			if bytes == 1 || ends[0]>>6 == ends[1]>>6 { // They differ only in the last byte.
				size += bytes + 1
			} else {
				size += 2 * bytes * bytes
			}
		}
	}
	for _, part := range expression.Sub {
		size += re2Size(part)
	}
	if expression.Op == syntax.OpRepeat {
		size *= max(1, expression.Min, expression.Max)
	}
	return min(size, maxRegexSize+1)
}

// allowLarge lifts Envoy's limit of 100 instructions. The field is deprecated,
// but the only other way is a runtime key, which is the bootstrap's to set.
func allowLarge(matcher *matcherv3.RegexMatcher) *matcherv3.RegexMatcher {
	if matcher != nil {
		matcher.EngineType = &matcherv3.RegexMatcher_GoogleRe2{GoogleRe2: &matcherv3.RegexMatcher_GoogleRE2{
			MaxProgramSize: wrapperspb.UInt32(2 * maxRegexSize),
		}}
	}
	return matcher
}
