package envoy

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

const (
	// maxText is half of Envoy's limit on a header, since escaping can double it.
	maxText = 8 << 10
	// maxHeaders is half of its limit too, since a lone destination's join the route's.
	maxHeaders   = 500
	maxQueryName = 1024
)

// checkAction returns the field that Envoy would reject, and why.
func checkAction(rule resolve.RouteRule) (field string, cause error) {
	redirect, rewrite := rule.Redirect.Get(), rule.Rewrite.Get()
	if _, known := redirectCodes[redirect.Status]; !known {
		return "redirect.redirectCode", fmt.Errorf("expected 301, 302, 303, 307 or 308, found %d", redirect.Status)
	}
	if err := checkHeaderValues(redirect.Path, redirect.PathPrefix, redirect.Authority, redirect.Scheme, redirect.PathRegex.Get().Replacement); err != nil {
		return "redirect", err
	}
	if err := checkHeaderValues(rewrite.PathPrefix, rewrite.Authority, rewrite.PathRegex.Get().Replacement); err != nil {
		return "rewrite", err
	}
	if redirect.PathRegex.IsSet() {
		if _, err := forRE2(redirect.PathRegex.Get().Pattern); err != nil {
			return "redirect", err
		}
	}
	if rewrite.PathRegex.IsSet() {
		if _, err := forRE2(rewrite.PathRegex.Get().Pattern); err != nil {
			return "rewrite.uriRegexRewrite.match", err
		}
	}
	if err := checkHeaderEdits(rule.Headers.Get()); err != nil {
		return "headers", err
	}
	for i, target := range rule.Targets.Slice() {
		if err := checkHeaderEdits(target.Headers.Get()); err != nil {
			return model.ItemPath("route", i) + ".headers", err
		}
	}
	return "", nil
}

func checkHeaderValues(values ...string) error {
	for _, value := range values {
		if len(value) > maxText || strings.ContainsAny(value, "\x00\r\n") {
			return fmt.Errorf("%.60q cannot be in a header", value)
		}
	}
	return nil
}

func checkHeaderEdits(edits ir.HeaderEdits) error {
	return cmp.Or(checkOperations(edits.Request, true), checkOperations(edits.Response, false))
}

func checkOperations(operations ir.HeaderOperations, ofRequest bool) error {
	headers := append(operations.Set.Slice(), operations.Add.Slice()...)
	if len(headers) > maxHeaders {
		return fmt.Errorf("more than %d headers are set or added", maxHeaders)
	}
	for _, header := range headers {
		err := checkHeaderValues(header.Value)
		if !ofRequest || !isAuthority(header.Name) { // That one becomes a rewrite.
			err = cmp.Or(err, checkEditable(header.Name))
		}
		if err != nil {
			return err
		}
	}
	for name := range operations.Remove.All() {
		if err := checkEditable(name); err != nil {
			return err
		}
	}
	return nil
}

func checkEditable(name string) error {
	if len(name) > maxText || !ir.IsHeaderName(name) || name[0] == ':' || isAuthority(name) {
		return fmt.Errorf("%.60q is not a header that can be edited", name)
	}
	return nil
}
