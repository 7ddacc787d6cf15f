package envoy

import (
	"errors"
	"strconv"
	"strings"
	"time"

	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// CORSFilter is the name under which a route configures that HTTP filter.
const CORSFilter = "envoy.filters.http.cors"

// lowerCORS drops a policy that Envoy would reject. Browsers then refuse the requests that it was to allow.
func lowerCORS(policy ir.Optional[ir.CORS], n common.Notes) ir.Optional[ir.CORS] {
	if !policy.IsSet() {
		return policy
	}
	cors := policy.Get()
	origins, err := cors.AllowOrigins.Slice(), checkHeaderValues(joined(cors.AllowMethods), joined(cors.AllowHeaders), joined(cors.ExposeHeaders))
	cost := 0
	for i := 0; i < len(origins) && err == nil; i++ {
		if origins[i].Kind == ir.Regex {
			cost += len(origins[i].Value) + ir.WeighRegex(origins[i].Value).Cost()
		}
		if cost > ir.MaxRegexCost {
			err = errors.New("the origins' expressions are too heavy")
		} else {
			err = lowerText(&origins[i])
		}
	}
	if err != nil {
		n.Warn("corsPolicy", cannotUse+err.Error(), "Envoy adds no CORS headers")
		return ir.Optional[ir.CORS]{}
	}
	cors.AllowOrigins = model.ListOf(origins...)
	return ir.Some(cors)
}

func corsPolicy(cors ir.CORS) *corsv3.CorsPolicy {
	policy := &corsv3.CorsPolicy{
		AllowMethods: joined(cors.AllowMethods), AllowHeaders: joined(cors.AllowHeaders), ExposeHeaders: joined(cors.ExposeHeaders),
		ForwardNotMatchingPreflights: wrapperspb.Bool(!cors.AnswerOtherOrigins),
	}
	for origin := range cors.AllowOrigins.All() {
		policy.AllowOriginStringMatch = append(policy.AllowOriginStringMatch, stringMatcher(origin))
	}
	if cors.MaxAge.IsSet() {
		policy.MaxAge = strconv.FormatInt(int64(max(cors.MaxAge.Get(), 0)/time.Second), 10)
	}
	if cors.AllowCredentials.IsSet() {
		policy.AllowCredentials = wrapperspb.Bool(cors.AllowCredentials.Get())
	}
	return policy
}

func joined(list model.List[string]) string { return strings.Join(list.Slice(), ",") }
