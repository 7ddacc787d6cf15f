package ir

import (
	"cmp"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// HTTPAction is all that a route does with a request, apart from choosing where it goes.
// Resolution passes it on whole, so a new field needs only a translator and the generators.
// Add it to Under too, and to gRPC's lowerAction, which must say so if it drops it.
type HTTPAction struct {
	// A Redirect or a DirectResponse answers the request, which is then not forwarded.
	Redirect       Optional[Redirect]
	DirectResponse Optional[DirectResponse]

	// Timeout covers all attempts. Zero is none.
	Timeout Optional[time.Duration]
	Retry   Optional[Retry]
	Fault   Optional[Fault]
	Rewrite Optional[Rewrite]
	Headers Optional[HeaderEdits]
	CORS    Optional[CORS]
}

// Under returns a delegate's action, with what it does not set taken from the route that leads to it.
func (a HTTPAction) Under(parent HTTPAction) HTTPAction {
	a.Timeout = cmp.Or(a.Timeout, parent.Timeout)
	a.Retry = cmp.Or(a.Retry, parent.Retry)
	a.Fault = cmp.Or(a.Fault, parent.Fault)
	a.Rewrite = cmp.Or(a.Rewrite, parent.Rewrite)
	a.Headers = cmp.Or(a.Headers, parent.Headers)
	a.CORS = cmp.Or(a.CORS, parent.CORS)
	return a
}

// Answers reports whether the action forwards nothing.
func (a HTTPAction) Answers() bool { return a.Redirect.IsSet() || a.DirectResponse.IsSet() }

// Redirect changes the parts of a request's URL that it sets.
type Redirect struct {
	// Status is 301 if unset.
	Status            uint32
	Scheme, Authority string
	Port              uint32
	PortFromRequest   bool
	// ReplacesPort keeps the request's own port out of the URL, even where Port is the scheme's usual one.
	ReplacesPort bool
	// Path replaces the whole path, unless PathPrefix replaces the part that matched, or PathRegex is set.
	Path, PathPrefix string
	PathRegex        Optional[Substitution]
}

// DirectResponse is an answer that the client gives itself.
type DirectResponse struct {
	Status uint32
	Body   string
}

// Retry says when a request is sent again.
type Retry struct {
	// Attempts does not count the first. Zero turns retries off.
	Attempts uint32
	// On holds Envoy's conditions and HTTP statuses, in lower case.
	On            model.List[string]
	PerTryTimeout Optional[time.Duration]
	Backoff       Optional[time.Duration]
	// AvoidPreviousHosts is, if unset, true unless a hash chooses the endpoint.
	AvoidPreviousHosts Optional[bool]
	OtherLocalities    Optional[bool]
}

// DefaultRetry is what a route gets if neither it nor the mesh has a policy.
var DefaultRetry = Retry{Attempts: 2, On: model.ListOf("connect-failure", "refused-stream", "unavailable", "cancelled")}

// Fault delays or fails some requests on purpose.
type Fault struct {
	Delay Optional[Delay]
	Abort Optional[Abort]
}

// Delay holds back a share of requests.
type Delay struct {
	Percent     float64
	Fixed       time.Duration
	Exponential Optional[time.Duration]
}

// Abort fails a share of requests, in at most one way.
type Abort struct {
	Percent    float64
	HTTPStatus uint32
	// GRPCStatus is a name such as NOT_FOUND.
	GRPCStatus string
	HTTP2Error Optional[string]
}

// Rewrite changes a request before it is forwarded.
type Rewrite struct {
	Authority string
	// PathPrefix replaces the part of the path that matched, unless PathRegex is set.
	PathPrefix string
	PathRegex  Optional[Substitution]
}

// Substitution replaces each match of a regular expression.
type Substitution struct {
	Pattern, Replacement string
}

// HeaderEdits changes the headers of a request and of its response.
type HeaderEdits struct {
	Request, Response HeaderOperations
}

// HeaderOperations has Set and Add in order of name.
type HeaderOperations struct {
	Set, Add model.List[NameValue]
	Remove   model.List[string]
}

// NameValue is a header, or an attribute of a cookie.
type NameValue struct {
	Name, Value string
}

// CORS says which cross-origin requests a browser may make.
type CORS struct {
	AllowOrigins                              model.List[TextMatch]
	AllowMethods, AllowHeaders, ExposeHeaders model.List[string]
	MaxAge                                    Optional[time.Duration]
	AllowCredentials                          Optional[bool]
	// AnswerOtherOrigins keeps the preflight requests of origins that are not allowed from the destination.
	AnswerOtherOrigins bool
}
