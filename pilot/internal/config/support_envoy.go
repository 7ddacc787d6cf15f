package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Envoy rejects a whole route table for one field that it cannot use. Such a field is found
// here, and its route answers with status 500, so that no request goes on to a later one.

const (
	// MaxEnvoyRegexSize is within the memory that RE2 allows one program.
	MaxEnvoyRegexSize = 600_000
	// maxEnvoyText is half of Envoy's limit on a header, since escaping can double it.
	maxEnvoyText = 8 << 10
	// maxEnvoyHeaders is half of its limit too, since a lone destination's join the route's.
	maxEnvoyHeaders = 500
	maxQueryName    = 1024
)

// EnvoyRegex returns an expression in a form that RE2 compiles.
func EnvoyRegex(expression string) (string, error) {
	classes := strings.Count(expression, `\p`) + strings.Count(expression, `\P`)
	foldsWide := foldFlag.MatchString(expression) && wideRange.MatchString(expression)
	if expression == "" || len(expression) > maxRegexLength || classes*unicodeClassCost > maxRegexCost || classes > 0 && foldsWide {
		return "", errors.New("the expression is empty or too heavy")
	}
	text := expression
	if foldsWide {
		text = foldFlag.ReplaceAllString(text, "(?s") // As in validateRegex.
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	switch {
	case err != nil:
		return "", err
	case re2Size(parsed) > MaxEnvoyRegexSize:
		return "", errors.New("the expression is too heavy for RE2")
	case classes > 0:
		return parsed.String(), nil // Go knows more names of classes than RE2, so they are spelt out.
	default:
		return expression, nil
	}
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
	return min(size, MaxEnvoyRegexSize+1)
}

// IsQueryName reports whether Envoy can match a query parameter of this name.
func IsQueryName(name string) bool { return name != "" && len(name) <= maxQueryName }

// IsAuthority reports whether a header's name stands for the request's host.
func IsAuthority(name string) bool {
	return strings.EqualFold(name, "host") || strings.EqualFold(name, ":authority")
}

// UnusableByEnvoy returns the field of a route's action that Envoy would reject, or "", and why.
func UnusableByEnvoy(route *networking.HTTPRoute) (field string, cause error) {
	redirect, rewrite := route.GetRedirect(), route.GetRewrite()
	if code := redirect.GetRedirectCode(); !slices.Contains([]uint32{0, 301, 302, 303, 307, 308}, code) {
		return "redirect.redirectCode", fmt.Errorf("expected 301, 302, 303, 307 or 308, found %d", code)
	}
	if err := headerValues(redirect.GetUri(), redirect.GetPrefixRewrite(), redirect.GetAuthority(), redirect.GetScheme()); err != nil {
		return "redirect", err
	}
	if err := headerValues(rewrite.GetUri(), rewrite.GetAuthority(), rewrite.GetUriRegexRewrite().GetRewrite()); err != nil {
		return "rewrite", err
	}
	if regex := rewrite.GetUriRegexRewrite(); regex != nil {
		if _, err := EnvoyRegex(regex.GetMatch()); err != nil {
			return "rewrite.uriRegexRewrite.match", err
		}
	}
	if err := headerEdits(route.GetHeaders()); err != nil {
		return "headers", err
	}
	for i, to := range route.GetRoute() {
		if err := headerEdits(to.GetHeaders()); err != nil {
			return model.ItemPath("route", i) + ".headers", err
		}
	}
	return "", nil
}

func headerValues(values ...string) error {
	for _, value := range values {
		if len(value) > maxEnvoyText || strings.ContainsAny(value, "\x00\r\n") {
			return fmt.Errorf("%.60q cannot be in a header", value)
		}
	}
	return nil
}

func headerEdits(headers *networking.Headers) error {
	for _, edits := range [...]*networking.Headers_HeaderOperations{headers.GetRequest(), headers.GetResponse()} {
		if len(edits.GetSet())+len(edits.GetAdd()) > maxEnvoyHeaders {
			return fmt.Errorf("more than %d headers are set or added", maxEnvoyHeaders)
		}
		for _, values := range [...]map[string]string{edits.GetSet(), edits.GetAdd()} {
			for _, name := range slices.Sorted(maps.Keys(values)) {
				err := headerValues(values[name])
				if edits != headers.GetRequest() || !IsAuthority(name) { // That one becomes a rewrite.
					err = cmp.Or(err, editable(name))
				}
				if err != nil {
					return err
				}
			}
		}
		for _, name := range edits.GetRemove() {
			if err := editable(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func editable(name string) error {
	if len(name) > maxEnvoyText || !headerName.MatchString(name) || name[0] == ':' || IsAuthority(name) {
		return fmt.Errorf("%.60q is not a header that can be edited", name)
	}
	return nil
}

func (w *supportWalk) envoyAction(path string, route *networking.HTTPRoute) {
	if field, err := UnusableByEnvoy(route); err != nil {
		w.warn(path+"."+field, "Envoy cannot use it: "+err.Error(), "Envoy answers the route's requests with status 500")
	}
}

func (w *supportWalk) envoyMatch(path string, match *networking.HTTPMatchRequest) {
	const effect = "Envoy answers the requests that meet the rest of the match with status 500"
	check := func(prefix string, conditions map[string]*networking.StringMatch) {
		for _, name := range slices.Sorted(maps.Keys(conditions)) {
			if prefix == "queryParams." && !IsQueryName(name) {
				w.warn(path+".queryParams", fmt.Sprintf("Envoy needs names of 1 to %d bytes", maxQueryName), effect)
			} else if condition := conditions[name]; condition.GetRegex() != "" && !MatchesAnything(condition) {
				if _, err := EnvoyRegex(condition.GetRegex()); err != nil {
					w.warn(path+"."+prefix+name+".regex", "Envoy cannot use it: "+err.Error(), effect)
				}
			}
		}
	}
	check("", map[string]*networking.StringMatch{"uri": match.GetUri(), "method": match.GetMethod(), "scheme": match.GetScheme(), "authority": match.GetAuthority()})
	check("headers.", match.GetHeaders())
	check("withoutHeaders.", match.GetWithoutHeaders())
	check("queryParams.", match.GetQueryParams())
}
