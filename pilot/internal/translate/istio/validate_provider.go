package istio

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxHeaderText is half of Envoy's limit on a header, since escaping can double it.
const maxHeaderText = 8 << 10

// validateProviders refuses nothing, so that a fault in one provider leaves the rest of the MeshConfig in force.
func validateProviders(r *Report, spec *meshv1.MeshConfig) {
	for i, extension := range spec.GetExtensionProviders() {
		if field, cause := authorizerFault(extension); cause != "" {
			r.Warn(model.ItemPath("extensionProviders", i)+"."+field, cause, "the provider is not asked, and what its CUSTOM policies match is denied")
		}
	}
}

// authorizerFault returns the first setting that cannot be used. The service and its port are for the audit to look up.
func authorizerFault(extension *meshv1.MeshConfig_ExtensionProvider) (field, cause string) {
	kind, spec := authorizerOf(extension)
	switch {
	case spec == nil:
	case spec.GetTimeout().AsDuration() < 0:
		field, cause = "timeout", "it is negative"
	case spec.GetStatusOnError() != "" && !isErrorStatus(spec.GetStatusOnError()):
		field, cause = "statusOnError", fmt.Sprintf("expected an HTTP status that Envoy knows, found %.20q", spec.GetStatusOnError())
	case spec.GetIncludeRequestBodyInCheck() != nil && spec.GetIncludeRequestBodyInCheck().GetMaxRequestBytes() == 0:
		field, cause = "includeRequestBodyInCheck.maxRequestBytes", "expected at least 1"
	case extension.GetEnvoyExtAuthzHttp() != nil:
		field, cause = httpCheckFault(httpCheck(extension.GetEnvoyExtAuthzHttp()))
	}
	return kind + "." + field, cause
}

// isErrorStatus accepts the final statuses of Envoy's StatusCode, which lacks three of Go's.
func isErrorStatus(text string) bool {
	status, err := strconv.ParseUint(text, 10, 16)
	lacking := []int{http.StatusTeapot, http.StatusTooEarly, http.StatusUnavailableForLegalReasons}
	return err == nil && status >= http.StatusOK && http.StatusText(int(status)) != "" && !slices.Contains(lacking, int(status))
}

func httpCheckFault(check ir.HTTPCheck) (field, cause string) {
	if prefix := check.PathPrefix; prefix != "" && (prefix[0] != '/' || strings.Contains(prefix, " ") || !isHeaderValue(prefix)) {
		return "pathPrefix", fmt.Sprintf(`expected a path that starts with "/", found %.80q`, prefix)
	}
	for header := range check.AddedHeaders.All() {
		if !isWritableHeader(header.Name) || !isHeaderValue(header.Value) {
			return "includeAdditionalHeadersInCheck", fmt.Sprintf("the header %.60q cannot be set to its value", header.Name)
		}
	}
	for _, list := range []struct {
		field string
		names model.List[string]
	}{
		{"includeRequestHeadersInCheck", check.RequestHeaders}, {"headersToUpstreamOnAllow", check.ToUpstreamOnAllow},
		{"headersToDownstreamOnAllow", check.ToDownstreamOnAllow}, {"headersToDownstreamOnDeny", check.ToDownstreamOnDeny},
	} {
		if slices.Contains(list.names.Slice(), "*") {
			return list.field, `"*" cannot stand alone, only before or after a part of a name`
		}
	}
	return "", ""
}

// isWritableHeader leaves out those that make up the request itself.
func isWritableHeader(name string) bool {
	return ir.IsHeaderName(name) && len(name) <= maxHeaderText && name[0] != ':' && !strings.EqualFold(name, "host")
}

func isHeaderValue(text string) bool {
	return len(text) <= maxHeaderText && !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' && c != '\t' || c == 0x7f })
}
