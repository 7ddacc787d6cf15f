package analysis

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/sidecar"
)

// tokenClockSkew is Envoy's.
const tokenClockSkew = time.Minute

// verifyToken checks all of a JSON Web Token but its signature, and gives the arrival its claims.
func (c checkpoint) verifyToken(arrival *common.Arrival) (refusal blame) {
	for issuer := range c.guard.Issuers.All() {
		at := func(cause string) blame { return blameOn(c.ownerOf(issuer), "spec.jwtRules", cause) }
		token := tokenFor(issuer.JWTProvider, arrival.Request)
		if token == "" {
			if issuer.Required && refusal.cause == "" {
				refusal = at("the call has no token, and one is required")
			}
			continue
		}
		claims, cause := checkToken(token, issuer)
		if cause == "" {
			c.assume("the token's signature is good")
			arrival.Metadata = sidecar.TokenMetadata(claims, issuer.JWTProvider)
			return blame{}
		}
		if refusal.cause == "" || claims.GetFields()["iss"].GetStringValue() == issuer.Issuer {
			refusal = at(cause)
		}
	}
	return refusal
}

func (c checkpoint) ownerOf(issuer resolve.Issuer) *ir.Source {
	for object := range c.index.Objects() {
		if policy, ok := object.(*ir.RequestAuthentication); ok {
			for i := range policy.Providers {
				if &policy.Providers[i] == issuer.JWTProvider {
					return policy.Source
				}
			}
		}
	}
	return nil
}

func tokenFor(provider *ir.JWTProvider, request ir.Request) string {
	headers, parameters := provider.FromHeaders, provider.FromParams
	if len(headers)+len(parameters)+len(provider.FromCookies) == 0 {
		headers, parameters = []ir.TokenHeader{{Name: "authorization", Prefix: "Bearer "}}, []string{"access_token"}
	}
	for _, header := range headers {
		if token, found := strings.CutPrefix(request.Headers[strings.ToLower(header.Name)], header.Prefix); found && token != "" {
			return token
		}
	}
	for _, name := range parameters {
		if token := request.Query[name]; token != "" {
			return token
		}
	}
	cookies, _ := http.ParseCookie(request.Headers["cookie"]) // A bad header has no token.
	for _, cookie := range cookies {
		if slices.Contains(provider.FromCookies, cookie.Name) {
			return cookie.Value
		}
	}
	return ""
}

// checkToken never quotes the token.
func checkToken(token string, issuer resolve.Issuer) (claims *structpb.Struct, cause string) {
	parts := strings.Split(token, ".")
	payload, err := base64.RawURLEncoding.DecodeString(parts[min(1, len(parts)-1)])
	claims = &structpb.Struct{}
	if len(parts) != 3 || err != nil || claims.UnmarshalJSON(payload) != nil {
		return nil, "the call's token is no JSON Web Token"
	}
	fields := claims.GetFields()
	audiences := []string{fields["aud"].GetStringValue()}
	for _, audience := range fields["aud"].GetListValue().GetValues() {
		audiences = append(audiences, audience.GetStringValue())
	}
	switch named, untimely := fields["iss"].GetStringValue(), timeFault(fields, time.Now()); {
	case named != issuer.Issuer && issuer.Issuer != "":
		return claims, fmt.Sprintf("the token's issuer is %.200q, and the rule's is %.200q", named, issuer.Issuer)
	case untimely != "":
		return claims, untimely
	case len(issuer.Audiences) > 0 && !slices.ContainsFunc(audiences, func(audience string) bool { return slices.Contains(issuer.Audiences, audience) }):
		return claims, "the token is for none of the audiences " + joinFirstFew(issuer.Audiences)
	case issuer.Keys == "":
		return claims, "pilotd has not been able to fetch the issuer's keys; pilotd status has the cause"
	}
	return claims, ""
}

// timeFault says why a token does not hold now, or returns "". To Envoy, a time of 0 is none.
func timeFault(claims map[string]*structpb.Value, now time.Time) string {
	for _, name := range []string{"iat", "nbf", "exp"} {
		if _, isNumber := claims[name].GetKind().(*structpb.Value_NumberValue); claims[name] != nil && !isNumber || claims[name].GetNumberValue() < 0 {
			return fmt.Sprintf("the token's %s is no number of seconds since 1970", name)
		}
	}
	const endOfYear9999 = 253402300799
	timeOf := func(name string) time.Time {
		return time.Unix(int64(min(claims[name].GetNumberValue(), endOfYear9999)), 0).UTC()
	}
	switch start, expiry := timeOf("nbf"), timeOf("exp"); {
	case start.Sub(now) > tokenClockSkew:
		return "the token is not valid before " + start.Format(time.RFC3339)
	case expiry.Unix() != 0 && now.Sub(expiry) > tokenClockSkew:
		return "the token expired at " + expiry.Format(time.RFC3339)
	default:
		return ""
	}
}
