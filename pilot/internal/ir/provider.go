package ir

import (
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Provider is an extension that policies refer to by name.
type Provider struct {
	Name string
	// Authorizer is set for one that a Custom authorization can ask.
	Authorizer Optional[Authorizer]
}

// Authorizer is an external authorization service.
type Authorizer struct {
	// Fault says why its settings cannot be used. It is then not asked, and nothing passes that it would decide on.
	Fault string
	// Service is HOSTNAME or NAMESPACE/HOSTNAME.
	Service string
	Port    uint32
	// HTTP is set for one that is sent a copy of each request. Any other speaks Envoy's gRPC API.
	HTTP Optional[HTTPCheck]

	Timeout time.Duration
	// FailOpen lets pass what it gives no answer on. Otherwise a request gets StatusOnError, if that is set.
	FailOpen      bool
	StatusOnError uint32
	// ClearRouteCache routes a request again, by the headers that it has been given.
	ClearRouteCache bool
	Body            Optional[CheckBody]
}

// HTTPCheck says which headers go to an Authorizer and come from it. A name in a list may start or end with "*".
type HTTPCheck struct {
	PathPrefix     string
	RequestHeaders model.List[string]
	AddedHeaders   model.List[NameValue]

	ToUpstreamOnAllow, ToDownstreamOnAllow, ToDownstreamOnDeny model.List[string]
}

// CheckBody says how much of a request's body an Authorizer is sent.
type CheckBody struct {
	MaxBytes uint32
	// AllowPartial sends the start of a longer body. Otherwise the request is refused.
	AllowPartial bool
	AsBytes      bool
}

// ServiceName reads Service. The namespace may be empty.
func (a Authorizer) ServiceName() (namespace, host string, ok bool) {
	namespace, host, qualified := strings.Cut(a.Service, "/")
	if !qualified {
		namespace, host = "", a.Service
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	malformed := host == "" || qualified && namespace == "" || strings.ContainsFunc(host, func(c rune) bool { return c == '/' || c == '*' || c <= ' ' })
	return namespace, host, !malformed
}

// ProvidersNamed returns those that have a name. Unless there is just one, the name leads nowhere.
func (m *Mesh) ProvidersNamed(name string) (found []Provider) {
	for _, provider := range m.Providers {
		if provider.Name == name {
			found = append(found, provider)
		}
	}
	return found
}
