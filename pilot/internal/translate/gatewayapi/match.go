package gatewayapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func eachMatch[M any](written []M, translate func(M) (ir.RequestMatch, Fault)) (matches []ir.HTTPMatch, fault Fault) {
	for _, one := range written {
		match, own := translate(one)
		matches, fault = append(matches, ir.HTTPMatch{RequestMatch: match}), cmp.Or(fault, own)
	}
	if len(matches) == 1 && matches[0].RequestMatch == (ir.RequestMatch{}) {
		return anyRequest, fault
	}
	return matches, fault
}

// anyRequest is the API's default, which most rules have.
var anyRequest = []ir.HTTPMatch{{}}

// textMatch reads a type that is Exact or RegularExpression.
func (b *ruleBuilder) textMatch(typ, value string) (ir.TextMatch, Fault) {
	switch typ {
	case string(v1.HeaderMatchExact):
		return ir.TextMatch{Kind: ir.Exact, Value: value}, Fault{}
	case string(v1.HeaderMatchRegularExpression):
		if cause := b.regexes.Spend(value); cause != "" {
			return ir.TextMatch{}, unsupported("%s", cause)
		}
		return ir.TextMatch{Kind: ir.Regex, Value: value}, Fault{}
	default:
		return ir.TextMatch{}, unsupported("%.40q is no type of match", typ)
	}
}

var plainPath = regexp.MustCompile(`^/[-\w/.~!$&'()*+,;=:@%]*$`)

func (b *ruleBuilder) pathMatch(written v1.HTTPPathMatch) (ir.TextMatch, Fault) {
	typ, value := or(written.Type, string(v1.PathMatchPathPrefix)), ptr.Deref(written.Value, "/")
	switch prefix := strings.TrimRight(value, "/"); {
	case typ != string(v1.PathMatchRegularExpression) && !plainPath.MatchString(value):
		return ir.TextMatch{}, unsupported("%.80q is not a path", value)
	case typ != string(v1.PathMatchPathPrefix):
		return b.textMatch(typ, value)
	case prefix == "":
		return ir.TextMatch{}, Fault{}
	default:
		return ir.TextMatch{Kind: ir.Segments, Value: prefix}, Fault{}
	}
}

// addHeader passes over a name that comes again, as the API says.
func (b *ruleBuilder) addHeader(headers *[]ir.HeaderMatch, name, typ, value string) Fault {
	if !ir.IsHeaderName(name) || name[0] == ':' {
		return unsupported("%.60q is not the name of a header", name)
	}
	name = strings.ToLower(name)
	if name == "host" {
		name = ir.AuthorityHeader
	}
	text, fault := b.textMatch(typ, value)
	if !slices.ContainsFunc(*headers, func(earlier ir.HeaderMatch) bool { return earlier.Name == name }) {
		*headers = append(*headers, ir.HeaderMatch{Name: name, TextMatch: text})
	}
	return fault
}

func (b *ruleBuilder) httpMatch(written v1.HTTPRouteMatch) (match ir.RequestMatch, fault Fault) {
	if len(written.Headers)+len(written.QueryParams) > maxPerRule {
		return match, unsupported("a match may have %d headers and parameters", maxPerRule)
	}
	match.Path, fault = b.pathMatch(ptr.Deref(written.Path, v1.HTTPPathMatch{}))
	var headers []ir.HeaderMatch
	if written.Method != nil {
		headers = append(headers, ir.HeaderMatch{Name: ":method", TextMatch: ir.TextMatch{Kind: ir.Exact, Value: string(*written.Method)}})
	}
	for _, header := range written.Headers {
		fault = cmp.Or(fault, b.addHeader(&headers, string(header.Name), or(header.Type, "Exact"), header.Value))
	}
	var query []ir.QueryMatch
	for _, parameter := range written.QueryParams {
		text, own := b.textMatch(or(parameter.Type, "Exact"), parameter.Value)
		fault = cmp.Or(fault, own)
		if !slices.ContainsFunc(query, func(earlier ir.QueryMatch) bool { return earlier.Name == string(parameter.Name) }) {
			query = append(query, ir.QueryMatch{Name: string(parameter.Name), TextMatch: text})
		}
	}
	match.Headers, match.Query = model.ListOf(headers...), model.ListOf(query...)
	return match, fault
}

func (b *ruleBuilder) grpcMatch(written v1.GRPCRouteMatch) (match ir.RequestMatch, fault Fault) {
	if len(written.Headers) > maxPerRule {
		return match, unsupported("a match may have %d headers", maxPerRule)
	}
	const anyName = "[^/]+"
	own := ptr.Deref(written.Method, v1.GRPCMethodMatch{})
	switch typ, service, method := or(own.Type, "Exact"), strings.TrimPrefix(or(own.Service, ""), "."), or(own.Method, ""); {
	case service+method == "":
	case typ != "Exact":
		match.Path, fault = b.textMatch(typ, "/(?:"+cmp.Or(or(own.Service, ""), anyName)+")/(?:"+cmp.Or(method, anyName)+")")
	case !plainPath.MatchString("/" + service + method):
		fault = unsupported("%.80q is not the name of a method", service+"/"+method)
	case method == "":
		match.Path = ir.TextMatch{Kind: ir.Prefix, Value: "/" + service + "/"}
	case service == "":
		match.Path = ir.TextMatch{Kind: ir.Regex, Value: "/" + anyName + "/" + regexp.QuoteMeta(method)}
	default:
		match.Path = ir.TextMatch{Kind: ir.Exact, Value: "/" + service + "/" + method}
	}
	var headers []ir.HeaderMatch
	for _, header := range written.Headers {
		fault = cmp.Or(fault, b.addHeader(&headers, string(header.Name), or(header.Type, "Exact"), header.Value))
	}
	match.Headers = model.ListOf(headers...)
	return match, fault
}
