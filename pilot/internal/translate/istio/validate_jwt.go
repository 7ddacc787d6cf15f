package istio

import (
	"net/url"
	"time"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// validateRequestAuthentication leaves the keys to the generator, since bad ones concern only their own issuer.
func validateRequestAuthentication(r *Report, spec *security.RequestAuthentication) {
	validateAttachment(r, spec)
	for i, rule := range spec.GetJwtRules() {
		validateJWTRule(r, model.ItemPath("spec.jwtRules", i), rule)
	}
}

func validateJWTRule(r *Report, path string, rule *security.JWTRule) {
	if rule.GetIssuer() == "" && rule.GetJwksUri() == "" {
		r.Refuse(path, "an issuer or a jwksUri is needed")
	}
	if uri := rule.GetJwksUri(); uri != "" && !ir.IsWebURL(uri) {
		refuse := r.Refuse
		if parsed, err := url.Parse(uri); err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") {
			refuse = r.CannotServe // Istio takes one without a host.
		}
		refuse(path+".jwksUri", "expected an http or https URL, found %.80q", uri)
	}
	validateDuration(r, path+".timeout", rule.GetTimeout(), time.Millisecond)
	refuseEmptyItems(r, path+".audiences", rule.GetAudiences())
	refuseEmptyItems(r, path+".fromParams", rule.GetFromParams())
	refuseEmptyItems(r, path+".fromCookies", rule.GetFromCookies())
	for i, header := range rule.GetFromHeaders() {
		switch path := model.ItemPath(path+".fromHeaders", i); {
		case header.GetName() == "":
			r.Refuse(path+".name", "it is missing")
		case !isWritableHeader(header.GetName()): // The token is taken out of it.
			r.CannotServe(path+".name", "%.60q is not a header that can hold a token", header.GetName())
		case !isHeaderValue(header.GetPrefix()):
			r.CannotServe(path+".prefix", "%.60q cannot be in a header", header.GetPrefix())
		}
	}
	const unwritable = "%.60q is not a header that can be set"
	if name := rule.GetOutputPayloadToHeader(); name != "" && !isWritableHeader(name) {
		r.CannotServe(path+".outputPayloadToHeader", unwritable, name)
	}
	for i, output := range rule.GetOutputClaimToHeaders() {
		switch path, name := model.ItemPath(path+".outputClaimToHeaders", i), output.GetHeader(); {
		case name == "" || output.GetClaim() == "":
			r.Refuse(path, "both a header and a claim are needed")
		case !ir.IsHeaderName(name) || name[0] == ':':
			r.Refuse(path+".header", unwritable, name)
		case !isWritableHeader(name):
			r.CannotServe(path+".header", unwritable, name)
		}
	}
}

func refuseEmptyItems(r *Report, list string, items []string) {
	for i, item := range items {
		if item == "" {
			r.Refuse(model.ItemPath(list, i), "it is empty")
		}
	}
}
