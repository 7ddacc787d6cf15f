package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Call is the way of one call.
type Call struct {
	Request string `json:"request"`
	// Identity is the caller's, wherever it shows a certificate.
	Identity string `json:"identity,omitempty"`
	// Gateway is the decision of a gateway's own policies.
	Gateway string `json:"gatewayAuthorization,omitempty"`
	// Route is the rule that takes the call.
	Route   string    `json:"route,omitempty"`
	Servers []Servers `json:"servers,omitempty"`
}

// Servers is some endpoints of a cluster that treat the call alike.
type Servers struct {
	Cluster string `json:"cluster"`
	// Workloads names the first few of Count.
	Workloads []string `json:"workloads"`
	Count     int      `json:"count"`
	// Percent is their share of all calls.
	Percent       float64 `json:"percent"`
	Kind          string  `json:"kind"`
	ClientSends   string  `json:"clientSends"`
	ServerTakes   string  `json:"serverTakes,omitempty"`
	Authorization string  `json:"authorization,omitempty"`
}

// Name adds a workload.
func (s *Servers) Name(workload string) {
	const most = 3
	if s.Count++; s.Count <= most {
		s.Workloads = append(s.Workloads, workload)
	}
}

// Outcome is what becomes of a call that is made many times.
type Outcome string

// The outcomes.
const (
	Works       Outcome = "works"
	PartlyFails Outcome = "partly fails"
	Fails       Outcome = "fails"
)

// Verdict ends an explanation.
type Verdict struct {
	Outcome        Outcome `json:"outcome"`
	FailingPercent float64 `json:"failingPercent"`
	// Causes has the largest first.
	Causes []Cause `json:"causes,omitempty"`
	// Assumptions is what pilotd cannot see, and takes to be well.
	Assumptions []string `json:"assumptions,omitempty"`
}

// Cause is why some calls fail, and what to change. With a Percent of 0, the fault fails no call for now.
type Cause struct {
	Percent float64         `json:"percent"`
	Cause   string          `json:"cause"`
	Object  model.ObjectRef `json:"object,omitzero"`
	Field   string          `json:"field,omitempty"`
}

// Add notes a cause, or adds to the share of an equal one.
func (v *Verdict) Add(cause Cause) {
	for i, known := range v.Causes {
		if known.Percent = cause.Percent; known == cause {
			v.Causes[i].Percent += cause.Percent
			return
		}
	}
	v.Causes = append(v.Causes, cause)
}

// Assume notes an assumption once.
func (v *Verdict) Assume(text string) {
	if !slices.Contains(v.Assumptions, text) {
		v.Assumptions = append(v.Assumptions, text)
	}
}

// AssumeOfSource notes a source that is unread, or stale.
func (v *Verdict) AssumeOfSource(name string) {
	v.Assume(name + ", which pilotd cannot read now, has nothing new that concerns the call")
}

// Conclude sets the outcome, once all causes are known.
func (v *Verdict) Conclude() {
	const precision = 1e6 // Shares that add up to all may miss 100 by a rounding.
	slices.SortStableFunc(v.Causes, func(a, b Cause) int { return cmp.Compare(b.Percent, a.Percent) })
	for _, cause := range v.Causes {
		v.FailingPercent += cause.Percent
	}
	switch v.FailingPercent = min(math.Round(v.FailingPercent*precision)/precision, 100); v.FailingPercent {
	case 0:
		v.Outcome = Works
	case 100:
		v.Outcome = Fails
	default:
		v.Outcome = PartlyFails
	}
}

func percent(value float64) string { return fmt.Sprintf("%.4g%%", value) }

func (c Call) write(p printer) {
	p.line("Call", c.Request)
	p.field("As", c.Identity)
	p.field("At the gateway", c.Gateway)
	p.field("Route", c.Route)
	for _, s := range c.Servers {
		names := strings.Join(s.Workloads, ", ")
		if more := s.Count - len(s.Workloads); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		p.line(percent(s.Percent)+" to", names+" ("+s.Kind+")")
		p.field("  Client sends", s.ClientSends)
		p.field("  Server takes", s.ServerTakes)
		p.field("  Authorization", s.Authorization)
	}
}

func (v Verdict) write(p printer) {
	outcome := string(v.Outcome)
	if v.Outcome == PartlyFails {
		outcome += ": " + percent(v.FailingPercent) + " of calls"
	}
	p.line("Verdict", outcome)
	for _, cause := range v.Causes {
		switch {
		case cause.Percent == 0:
			p.line("Warning", cause.Cause)
		case len(v.Causes) > 1:
			p.line("Cause of "+percent(cause.Percent), cause.Cause)
		default:
			p.line("Cause", cause.Cause)
		}
		p.field("  Change", model.Finding{Object: cause.Object, Field: cause.Field}.String())
	}
	for _, assumption := range v.Assumptions {
		p.line("Assuming", assumption)
	}
}
