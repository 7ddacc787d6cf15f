package sidecar

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/security/jwks"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// A verified token's claims are in the filter's metadata, under Istio's key.
const jwtFilter, jwtPayloadKey = "envoy.filters.http.jwt_authn", "payload"

// nobodysKey verifies no token. Envoy rejects an empty set, so this has a public key that is a hash, for which no private one is known.
var nobodysKey = func() string {
	point := sha256.Sum256([]byte("this issuer has no keys"))
	return `{"keys":[{"kty":"OKP","crv":"Ed25519","x":"` + base64.RawURLEncoding.EncodeToString(point[:]) + `"}]}`
}()

// namedIssuer has the name of its provider in the filter.
type namedIssuer struct {
	name string
	resolve.Issuer
}

func jwtAuthentication(issuers []resolve.Issuer) *jwtv3.JwtAuthentication {
	config := &jwtv3.JwtAuthentication{Providers: map[string]*jwtv3.JwtProvider{}, BypassCorsPreflight: true}
	var distinct []namedIssuer
	seen := map[string]bool{}
	for _, issuer := range issuers {
		// A verified token is taken out of the request, so a rule's twin would miss it.
		provider := jwtProvider(issuer)
		if key := strconv.FormatBool(issuer.Required) + string(common.Typed(provider).GetValue()); !seen[key] {
			name := "origins-" + strconv.Itoa(len(distinct))
			seen[key], config.Providers[name] = true, provider
			distinct = append(distinct, namedIssuer{name, issuer})
		}
	}
	// Of several tokens, policies see the last that is verified. As in Istio, that is to be the first issuer's.
	var places []*jwtv3.JwtRequirement
	for _, rivals := range slices.Backward(byTokenPlace(distinct)) {
		places = append(places, tokenRequirement(rivals))
	}
	config.Rules = []*jwtv3.RequirementRule{{
		Match:           &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{}},
		RequirementType: &jwtv3.RequirementRule_Requires{Requires: requireAll(places)},
	}}
	return config
}

func jwtProvider(issuer resolve.Issuer) *jwtv3.JwtProvider {
	keys, _ := jwks.Usable(issuer.Keys) // reviewGuard and the fetcher report the fault.
	split := spaceDelimitedClaims(issuer.JWTProvider)
	slices.Sort(split)
	provider := &jwtv3.JwtProvider{
		Issuer: issuer.Issuer, Audiences: issuer.Audiences,
		JwksSourceSpecifier: &jwtv3.JwtProvider_LocalJwks{LocalJwks: &corev3.DataSource{
			Specifier: &corev3.DataSource_InlineString{InlineString: cmp.Or(keys, nobodysKey)},
		}},
		FromParams: issuer.FromParams, FromCookies: issuer.FromCookies,
		Forward: issuer.ForwardToken, ForwardPayloadHeader: issuer.PayloadHeader, PayloadInMetadata: jwtPayloadKey,
		NormalizePayloadInMetadata: &jwtv3.JwtProvider_NormalizePayload{SpaceDelimitedClaims: slices.Compact(split)},
	}
	for _, header := range issuer.FromHeaders {
		provider.FromHeaders = append(provider.FromHeaders, &jwtv3.JwtHeader{Name: header.Name, ValuePrefix: header.Prefix})
	}
	for _, output := range issuer.ClaimHeaders {
		provider.ClaimToHeaders = append(provider.ClaimToHeaders, &jwtv3.JwtClaimToHeader{HeaderName: output.Header, ClaimName: output.Claim})
	}
	return provider
}

// tokenPlaces names where a request may have an issuer's token.
func tokenPlaces(issuer resolve.Issuer) (places []string) {
	for _, header := range issuer.FromHeaders {
		places = append(places, "header "+strings.ToLower(header.Name))
	}
	for _, name := range issuer.FromParams {
		places = append(places, "parameter "+name)
	}
	for _, name := range issuer.FromCookies {
		places = append(places, "cookie "+name)
	}
	if len(places) == 0 {
		return []string{"header authorization", "parameter access_token"}
	}
	return places
}

// byTokenPlace groups the issuers that may come upon each other's tokens, and keeps their order.
func byTokenPlace(issuers []namedIssuer) (groups [][]namedIssuer) {
	// Each issuer leads to an earlier one of its group, and the first to itself.
	earlier, userOf := make([]int, len(issuers)), map[string]int{}
	first := func(i int) int {
		for earlier[i] != i {
			i = earlier[i]
		}
		return i
	}
	for i, issuer := range issuers {
		earlier[i] = i
		for _, place := range tokenPlaces(issuer.Issuer) {
			if other, shared := userOf[place]; shared {
				a, b := first(i), first(other)
				earlier[max(a, b)] = min(a, b)
			}
			userOf[place] = i
		}
	}
	groups = make([][]namedIssuer, len(issuers))
	for i, issuer := range issuers {
		groups[first(i)] = append(groups[first(i)], issuer)
	}
	return slices.DeleteFunc(groups, func(group []namedIssuer) bool { return group == nil })
}

// tokenRequirement asks for the token of each issuer that is required. Without one, it takes any issuer's token, or none.
func tokenRequirement(rivals []namedIssuer) *jwtv3.JwtRequirement {
	var required, optional []*jwtv3.JwtRequirement
	for _, issuer := range rivals {
		token := &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: issuer.name}}
		if issuer.Required {
			required = append(required, token)
		} else {
			optional = append(optional, token)
		}
	}
	if len(required) > 0 {
		return requireAll(required)
	}
	optional = append(optional, &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_AllowMissing{AllowMissing: &emptypb.Empty{}}})
	return &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: optional}}}
}

// requireAll allows for Envoy, which rejects a list of one.
func requireAll(all []*jwtv3.JwtRequirement) *jwtv3.JwtRequirement {
	if len(all) == 1 {
		return all[0]
	}
	return &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAll{RequiresAll: &jwtv3.JwtRequirementAndList{Requirements: all}}}
}

func spaceDelimitedClaims(provider *ir.JWTProvider) []string {
	return append([]string{"permission", "scope"}, provider.SpaceDelimitedClaims...)
}

// TokenMetadata returns what Envoy tells RBAC of a token that it has verified. It takes ownership of the claims.
func TokenMetadata(claims *structpb.Struct, provider *ir.JWTProvider) map[string]*structpb.Struct {
	for _, name := range spaceDelimitedClaims(provider) {
		if text := claims.GetFields()[name].GetStringValue(); text != "" {
			words := &structpb.ListValue{}
			for word := range strings.FieldsSeq(text) {
				words.Values = append(words.Values, structpb.NewStringValue(word))
			}
			claims.Fields[name] = structpb.NewListValue(words)
		}
	}
	return map[string]*structpb.Struct{jwtFilter: {Fields: map[string]*structpb.Value{jwtPayloadKey: structpb.NewStructValue(claims)}}}
}
