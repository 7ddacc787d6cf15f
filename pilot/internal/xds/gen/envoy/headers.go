package envoy

import (
	"regexp"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// isAuthority reports whether a header's name stands for the request's host.
func isAuthority(name string) bool {
	return strings.EqualFold(name, "host") || strings.EqualFold(name, ir.AuthorityHeader)
}

// headersToAdd leaves out the authority, which Envoy changes only by a rewrite.
func headersToAdd(operations ir.HeaderOperations) (options []*corev3.HeaderValueOption) {
	add := func(headers model.List[ir.NameValue], how corev3.HeaderValueOption_HeaderAppendAction) {
		for header := range headers.All() {
			if !isAuthority(header.Name) {
				options = append(options, &corev3.HeaderValueOption{
					Header: &corev3.HeaderValue{Key: header.Name, Value: headerFormat(header.Value)}, AppendAction: how, KeepEmptyValue: true,
				})
			}
		}
	}
	add(operations.Set, corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD)
	add(operations.Add, corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD)
	return options
}

func authorityIn(edits ir.HeaderEdits) string {
	for _, header := range append(edits.Request.Set.Slice(), edits.Request.Add.Slice()...) {
		if isAuthority(header.Name) {
			return header.Value
		}
	}
	return ""
}

// percentSign finds an escaped sign, one of Envoy's operators that a header may use, or else a lone sign.
var percentSign = regexp.MustCompile(
	`%(%|((DOWNSTREAM_(REMOTE|LOCAL)_ADDRESS(_WITHOUT_PORT)?|UPSTREAM_REMOTE_ADDRESS|HOSTNAME|PROTOCOL|START_TIME)|(REQ|RESP)\(:?[-\w]+\))%)?`)

// headerFormat escapes any other operator, since one that Envoy does not know gets the whole table rejected.
func headerFormat(value string) string {
	return percentSign.ReplaceAllStringFunc(value, func(found string) string {
		if found == "%" {
			return "%%"
		}
		return found
	})
}
