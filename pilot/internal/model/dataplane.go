package model

import "slices"

// Dataplane is what carries a workload's mesh traffic, as far as its pod tells.
type Dataplane uint8

// The data planes.
const (
	UnknownDataplane Dataplane = iota
	// NoDataplane is a pod with neither an agent nor a sidecar, and so with no certificate.
	NoDataplane
	// Proxyless is gRPC itself, beside an agent.
	Proxyless
	// Sidecar is an Envoy, which takes plaintext too unless it is STRICT.
	Sidecar
)

// TLSModeLabel is "istio" on a workload that speaks the mesh's mutual TLS, and else says that it does not.
const TLSModeLabel = "security.istio.io/tlsMode"

// TLSClaims is a set of the things that workloads say of their own TLS.
type TLSClaims uint8

// The claims.
const (
	// ClaimsTLS is the label "istio". A sidecar's does not count, since it has that whatever its application needs.
	ClaimsTLS TLSClaims = 1 << iota
	// ClaimsPlaintext is any other value.
	ClaimsPlaintext
	ClaimsNothing
	// LacksAgent is a pod that makes no claim, and has NoDataplane.
	LacksAgent
)

// TLSClaims returns what the workload says.
func (w *Workload) TLSClaims() TLSClaims {
	switch mode := w.Labels.Get(TLSModeLabel); {
	case mode == "istio" && w.Dataplane != Sidecar:
		return ClaimsTLS
	case mode != "istio" && mode != "":
		return ClaimsPlaintext
	case w.Dataplane == NoDataplane:
		return ClaimsNothing | LacksAgent
	default:
		return ClaimsNothing
	}
}

// OffersTLS reports whether a sidecar may call the workload with mutual TLS where no rule requires that.
func (w *Workload) OffersTLS() bool {
	mode := w.Labels.Get(TLSModeLabel)
	return mode == "istio" || mode == "" && w.Dataplane == Sidecar
}

// TLSClaims returns all that a shard's workloads say. The shard may be nil.
func (s *Shard) TLSClaims() (claims TLSClaims) {
	if s == nil {
		return 0
	}
	var last *Workload
	for _, e := range s.Endpoints {
		// Replicas have the same labels.
		if w := e.Workload; last == nil || w.Labels != last.Labels || w.Dataplane != last.Dataplane {
			claims, last = claims|w.TLSClaims(), w
		}
	}
	return claims
}

// LacksSidecar reports whether any workload of a shard, which may be nil, has none.
func (s *Shard) LacksSidecar() bool {
	return s != nil && slices.ContainsFunc(s.Endpoints, func(e Endpoint) bool { return e.Workload.Dataplane != Sidecar })
}
