package resolve

import "github.com/pilotd/pilotd/pilot/internal/ir"

// Lowering cuts the neutral model down to what one kind of client can do. Each generator has one.
// Resolution applies it last, so that a spec holds just what its client is sent.
type Lowering interface {
	// Action lowers all of a rule but its match.
	Action(RouteRule) RouteRule
	// Match returns the rules that together take the requests which one does. There may be none.
	// The authority is that of all the client's requests, where the client cannot check it itself.
	Match(rule RouteRule, authority string) []RouteRule
	// Size is no less than the bytes that a lowered rule takes in a response.
	Size(RouteRule) int
	// Policy lowers a cluster's policy.
	Policy(ir.TrafficPolicy) ir.TrafficPolicy
}
