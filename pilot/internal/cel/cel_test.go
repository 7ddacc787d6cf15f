package cel

import (
	"strings"
	"testing"
)

func TestOnlyWhatEnvoyLoadsPasses(t *testing.T) {
	for expression, want := range map[string]string{
		"!has(response.code) || response.code in [500, 503]":                     "",
		"request.url_path.matches('^/(health|ready|metrics).*$') ? false : true": "",
		"size(request.headers['x']) > 1 && request.duration > duration('1s')":    "",
		"response.code >=":                     "mismatched input",
		"[1].exists(x, x > 0)":                 "it calls exists",
		"request.path.contains()":              "with 0 arguments",
		"Foo{a: 1} == x":                       "makes a message",
		"a.?b":                                 "unsupported syntax",
		"a.matches('(')":                       "missing closing",
		"a.matches('[a-z]{101}')":              "too large",
		"a.matches('(?:(?:^*?)*){9}')":         "may be empty",
		`a.matches(r'\pL')`:                    "more than ASCII",
		"a" + strings.Repeat(".b", 2*maxDepth): "recursion",
		strings.Repeat("a||", MaxLength) + "a": "size exceeds",
	} {
		if err := CheckForEnvoy(expression); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %q", expression, err, want)
		}
	}
}
