package envoy

import (
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// TextMatcher returns nil for a regular expression that Envoy would reject.
func TextMatcher(match ir.TextMatch) *matcherv3.StringMatcher {
	if lowerText(&match) != nil {
		return nil
	}
	return stringMatcher(match)
}

// HeaderFormat writes the value of a header that Envoy is to set, as routes do.
func HeaderFormat(value string) string { return headerFormat(value) }
