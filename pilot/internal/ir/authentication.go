package ir

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// PeerAuthentication says whether servers require mutual TLS.
type PeerAuthentication struct {
	*Source
	// Selector chooses workloads in the object's namespace. An empty one chooses all.
	Selector model.Labels
	Mode     PeerMode
	Ports    map[uint16]PeerMode
}

// PeerMode is what a server accepts.
type PeerMode string

// The modes. An unset one is that of the next wider policy.
const (
	PeerUnset      PeerMode = ""
	PeerDisable    PeerMode = "DISABLE"
	PeerPermissive PeerMode = "PERMISSIVE"
	PeerStrict     PeerMode = "STRICT"
)

// Attachment says where a policy is enforced: at its Targets, or else by the workloads that Selector chooses.
type Attachment struct {
	Selector model.Labels
	Targets  []Target
}

// Target is a gateway or a waypoint, or a service behind one.
type Target struct {
	Group, Kind string
	Name        ObjectName
}

// RequestAuthentication says which JSON Web Tokens servers accept. A Fallback lets no
// request pass, since the object that it stands for may have required a token.
type RequestAuthentication struct {
	*Source
	Attachment
	Providers []JWTProvider
}

// JWTProvider is one issuer of tokens.
type JWTProvider struct {
	Issuer    string
	Audiences []string
	// Required refuses requests that have no token.
	Required bool
	// The keys are inline, or else are fetched.
	JWKS, JWKSURI string
	FetchTimeout  Optional[time.Duration]

	FromHeaders             []TokenHeader
	FromParams, FromCookies []string

	ForwardToken         bool
	PayloadHeader        string
	ClaimHeaders         []ClaimHeader
	SpaceDelimitedClaims []string
}

// TokenHeader is a header that has a token after a prefix.
type TokenHeader struct {
	Name, Prefix string
}

// ClaimHeader copies a claim to a header.
type ClaimHeader struct {
	Claim, Header string
}
