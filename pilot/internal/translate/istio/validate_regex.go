package istio

import (
	"regexp/syntax"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxObjectRegexCost bounds the sum of the costs of one object's regular expressions.
const maxObjectRegexCost = 500_000

// chargeRegex is for an expression that only Envoy gets. Its lowering tells of one that is unusable.
func chargeRegex(r *Report, path, expression string) {
	if len(expression) > ir.MaxRegexLength || r.regexCost > maxObjectRegexCost {
		return
	}
	weight := ir.WeighRegex(expression)
	cost := weight.Cost()
	if expression != "" && cost <= ir.MaxRegexCost {
		if parsed, err := weight.Parse(expression); err == nil {
			cost += instructions(parsed)
		}
	}
	r.regexCost += min(cost, ir.MaxRegexCost)
	checkRegexTotal(r, path)
}

func checkRegexTotal(r *Report, path string) {
	if r.regexCost > maxObjectRegexCost {
		r.CannotServe(path, "with those before it, the object's expressions count as more than %d instructions", maxObjectRegexCost)
	}
}

// validateRegex never compiles the expression, since a short one can have millions of instructions.
func validateRegex(r *Report, path, expression string) {
	if length := len(expression); length == 0 || length > ir.MaxRegexLength {
		r.Refuse(path, "expected 1 to %d characters, found %d", ir.MaxRegexLength, length)
		return
	}
	if r.regexCost > maxObjectRegexCost {
		return
	}
	weight := ir.WeighRegex(expression)
	cost := weight.Cost()
	if cost <= ir.MaxRegexCost {
		parsed, err := weight.Parse(expression)
		if err != nil {
			r.regexCost += cost
			r.Refuse(path, "%s", err)
			return
		}
		// Clients anchor the expression, which an unclosed \Q would defeat.
		if strings.Contains(expression, `\Q`) {
			if _, err := weight.Parse("^(?:" + expression + ")$"); err != nil {
				r.CannotServe(path, "%s", err)
			}
		}
		cost += instructions(parsed)
	}
	r.regexCost += cost
	if cost > ir.MaxRegexCost {
		r.CannotServe(path, "the expression is too heavy: it counts as %d instructions, and the limit is %d", cost, ir.MaxRegexCost)
	} else {
		checkRegexTotal(r, path)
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

// RegexBudget holds the regular expressions of an object of another API to the same limits. The zero value is unspent.
type RegexBudget struct{ cost int }

// Spend says why an expression cannot be used, or returns "".
func (b *RegexBudget) Spend(expression string) (fault string) {
	r := Report{regexCost: b.cost, Locate: func(_ model.Severity, _, cause, _ string) model.Finding {
		fault = cause
		return model.Finding{}
	}}
	checkRegexTotal(&r, "")
	validateRegex(&r, "", expression)
	b.cost = r.regexCost
	return fault
}
