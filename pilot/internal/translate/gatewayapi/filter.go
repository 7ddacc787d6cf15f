package gatewayapi

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (b *ruleBuilder) applyFilters(route *ir.HTTPRoute, path string, filters []v1.HTTPRouteFilter) (fault Fault) {
	for i, filter := range filters {
		var own Fault
		switch {
		case editHeaders(&route.Headers, filter):
		case filter.Type == v1.HTTPRouteFilterRequestRedirect && filter.RequestRedirect != nil:
			route.Redirect, own = redirect(*filter.RequestRedirect, route.Matches)
		case filter.Type == v1.HTTPRouteFilterURLRewrite && filter.URLRewrite != nil:
			rewrite := ir.Rewrite{Authority: or(filter.URLRewrite.Hostname, "")}
			rewrite.PathRegex, own = pathChange(filter.URLRewrite.Path, route.Matches)
			route.Rewrite = ir.Some(rewrite)
		case filter.Type == v1.HTTPRouteFilterRequestMirror && filter.RequestMirror != nil:
			to := b.destination(model.ItemPath(path+".filters", i)+".requestMirror.backendRef", filter.RequestMirror.BackendRef)
			route.Mirrors = append(route.Mirrors, ir.Mirror{Destination: to, Percent: mirroredPercent(*filter.RequestMirror)})
		case filter.Type == v1.HTTPRouteFilterCORS && filter.CORS != nil:
			route.CORS = ir.Some(cors(*filter.CORS))
		case filter.Type == v1.HTTPRouteFilterExtensionRef:
			own = FaultOf(v1.RouteReasonInvalidKind, "pilotd has no extension filters")
			b.unresolved = cmp.Or(b.unresolved, own)
		default:
			own = unsupported("pilotd has no filter %.40q, or its settings are missing", filter.Type)
		}
		fault = cmp.Or(fault, own)
	}
	return fault
}

// editHeaders reports whether the filter is one that does.
func editHeaders(edits *ir.Optional[ir.HeaderEdits], filter v1.HTTPRouteFilter) bool {
	all := edits.Get()
	switch {
	case filter.Type == v1.HTTPRouteFilterRequestHeaderModifier && filter.RequestHeaderModifier != nil:
		all.Request = headerOperations(*filter.RequestHeaderModifier)
	case filter.Type == v1.HTTPRouteFilterResponseHeaderModifier && filter.ResponseHeaderModifier != nil:
		all.Response = headerOperations(*filter.ResponseHeaderModifier)
	default:
		return false
	}
	*edits = ir.Some(all)
	return true
}

func headerOperations(filter v1.HTTPHeaderFilter) ir.HeaderOperations {
	values := func(headers []v1.HTTPHeader) model.List[ir.NameValue] {
		var list []ir.NameValue
		for _, header := range headers {
			// In the model, as in Istio, a percent sign may start one of Envoy's operators.
			list = append(list, ir.NameValue{Name: string(header.Name), Value: strings.ReplaceAll(header.Value, "%", "%%")})
		}
		slices.SortStableFunc(list, func(a, b ir.NameValue) int { return cmp.Compare(a.Name, b.Name) })
		return model.ListOf(list...)
	}
	return ir.HeaderOperations{Set: values(filter.Set), Add: values(filter.Add), Remove: model.ListOf(filter.Remove...)}
}

var usualPorts = map[string]uint32{"http": 80, "https": 443}

func redirect(filter v1.HTTPRequestRedirectFilter, matches []ir.HTTPMatch) (ir.Optional[ir.Redirect], Fault) {
	to := ir.Redirect{Status: uint32(ptr.Deref(filter.StatusCode, http.StatusFound)), Scheme: or(filter.Scheme, ""), Authority: or(filter.Hostname, ""), ReplacesPort: true}
	to.Port = cmp.Or(uint32(uint16(ptr.Deref(filter.Port, 0))), usualPorts[to.Scheme])
	to.PortFromRequest = to.Port == 0
	var fault Fault
	to.PathRegex, fault = pathChange(filter.Path, matches)
	return ir.Some(to), fault
}

// pathChange replaces a prefix as a whole segment, so that the path neither loses a slash nor doubles one.
func pathChange(change *v1.HTTPPathModifier, matches []ir.HTTPMatch) (none ir.Optional[ir.Substitution], fault Fault) {
	replace := func(pattern, with string) (ir.Optional[ir.Substitution], Fault) {
		return ir.Some(ir.Substitution{Pattern: pattern, Replacement: strings.ReplaceAll(with, `\`, `\\`)}), Fault{}
	}
	switch {
	case change == nil:
		return none, fault
	case change.Type == v1.FullPathHTTPPathModifier:
		return replace("^.*$", or(change.ReplaceFullPath, "/"))
	case change.Type != v1.PrefixMatchHTTPPathModifier:
		return none, unsupported("%.40q is no way to change a path", change.Type)
	}
	var prefix ir.TextMatch
	if len(matches) > 0 {
		prefix = matches[0].Path
	}
	if len(matches) > 1 || prefix.Kind != ir.Segments && prefix.Kind != ir.AnyText {
		return none, unsupported("ReplacePrefixMatch needs one match, of the type PathPrefix")
	}
	pattern, with := "^"+regexp.QuoteMeta(prefix.Value), strings.TrimRight(or(change.ReplacePrefixMatch, ""), "/")
	if with != "" && prefix.Kind == ir.Segments {
		return replace(pattern, with)
	}
	return replace(pattern+"/?", with+"/")
}

func mirroredPercent(filter v1.HTTPRequestMirrorFilter) float64 {
	if fraction := filter.Fraction; fraction != nil {
		return 100 * float64(fraction.Numerator) / float64(max(ptr.Deref(fraction.Denominator, 100), 1))
	}
	return float64(ptr.Deref(filter.Percent, 100))
}

func cors(filter v1.HTTPCORSFilter) ir.CORS {
	const defaultMaxAge = 5
	var origins []ir.TextMatch
	for _, written := range filter.AllowOrigins {
		origin := ir.TextMatch{Kind: ir.Exact, Value: string(written)}
		if strings.Contains(origin.Value, "*") {
			origin = ir.TextMatch{Kind: ir.Regex, Value: strings.ReplaceAll(regexp.QuoteMeta(origin.Value), `\*`, ".+")}
		}
		origins = append(origins, origin)
	}
	return ir.CORS{
		AllowOrigins: model.ListOf(origins...), AllowMethods: texts(filter.AllowMethods), AllowHeaders: texts(filter.AllowHeaders), ExposeHeaders: texts(filter.ExposeHeaders),
		MaxAge:           ir.Some(time.Duration(cmp.Or(filter.MaxAge, defaultMaxAge)) * time.Second),
		AllowCredentials: ir.Some(ptr.Deref(filter.AllowCredentials, false)), AnswerOtherOrigins: true,
	}
}

func texts[T ~string](written []T) model.List[string] {
	all := make([]string, len(written))
	for i, text := range written {
		all[i] = string(text)
	}
	return model.ListOf(all...)
}
