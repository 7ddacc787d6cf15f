package ir

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// MaxRingSize is the largest hash ring that clients accept.
const MaxRingSize = 8 << 20

// LoadBalancer says how a request's endpoint is chosen.
type LoadBalancer struct {
	Algorithm Algorithm
	// RoundRobinChosen tells that choice from none, for which a sidecar goes by least request.
	RoundRobinChosen bool
	// Hash is set for RingHash and Maglev, whose sizes follow. Zero is the default.
	Hash                         Optional[HashKey]
	MinRingSize, MaglevTableSize uint64
	Utilization                  Optional[UtilizationWeights]
	Locality                     Optional[LocalityPolicy]
	SlowStart                    Optional[SlowStart]
}

// Algorithm is a way to balance.
type Algorithm uint8

// The algorithms. Passthrough is none: a connection goes to the address that the application dialled.
const (
	RoundRobin Algorithm = iota
	LeastRequest
	Utilization
	RingHash
	Random
	Maglev
	Passthrough
)

func (a Algorithm) String() string {
	return [...]string{"round robin", "least request", "weighted by utilization", "ring hash", "random", "maglev", "passthrough"}[a]
}

// HashKey is what keeps requests on one endpoint. At most one field is set.
type HashKey struct {
	// Header is in lower case.
	Header         string
	Cookie         Optional[Cookie]
	QueryParameter string
	SourceIP       bool
}

// Cookie is made by the client if it has a TTL and the request lacks it.
type Cookie struct {
	Name, Path string
	TTL        Optional[time.Duration]
	Attributes model.List[NameValue]
}

// UtilizationWeights weighs endpoints by the load that they report.
type UtilizationWeights struct {
	Blackout, Expiration, UpdatePeriod Optional[time.Duration]
	ErrorPenaltyPercent                uint32
	Metrics                            model.List[string]
}

// SlowStart raises a new endpoint's share over a window.
type SlowStart struct {
	Window         Optional[time.Duration]
	MinimumPercent Optional[float64]
	Aggression     float64
}

// LocalityPolicy says which places a client favours. Distribute excludes Failover and Priority.
type LocalityPolicy struct {
	// Enabled, if unset, is as the mesh has it, or else true.
	Enabled    Optional[bool]
	Distribute model.List[Distribution]
	Failover   model.List[Failover]
	// Priority lists labels to match in order, as KEY for the client's own value, or as KEY=VALUE.
	Priority model.List[string]
	// ZoneAware asks for calls to spill over by the zones' capacity, in a cluster of at least MinClusterSize.
	ZoneAware      bool
	MinClusterSize Optional[uint32]
}

// Distribution divides the calls of the clients within a pattern such as "us-west/*".
type Distribution struct {
	From string
	To   model.List[LocalityShare]
}

// LocalityShare is the percentage for the localities within a pattern.
type LocalityShare struct {
	Pattern string
	Percent uint32
}

// Failover names the region that takes over from another.
type Failover struct {
	From, To string
}
