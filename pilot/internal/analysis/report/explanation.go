package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Explanation says what one client gets for one target, and why.
type Explanation struct {
	Target string `json:"target"`
	Client Client `json:"client"`
	// Problem is set if the target does not resolve. Only the verdict follows then.
	Problem string `json:"problem,omitempty"`
	Service string `json:"service,omitempty"`
	// Path is set for a URL. It has the steps from a gateway's port to the one route that takes the request.
	Path            []Step      `json:"path,omitempty"`
	VirtualServices []Candidate `json:"virtualServices,omitempty"`
	Routes          []Route     `json:"routes,omitempty"`
	Clusters        []Cluster   `json:"clusters,omitempty"`

	Call    Call    `json:"call,omitzero"`
	Verdict Verdict `json:"verdict"`
}

// Step is a choice that a gateway makes.
type Step struct {
	Of     string `json:"of"`
	Chosen string `json:"chosen"`
}

// Client is whom an explanation is for.
type Client struct {
	// Connected means that the replica which answers has a stream of the client's.
	Connected bool `json:"connected,omitempty"`

	Pod       string       `json:"pod,omitempty"`
	Namespace string       `json:"namespace"`
	Cluster   string       `json:"cluster"`
	Locality  string       `json:"locality,omitempty"`
	Network   string       `json:"network,omitempty"`
	Labels    model.Labels `json:"labels,omitzero"`
	// Both are false for a gRPC client.
	Sidecar bool `json:"sidecar,omitempty"`
	Gateway bool `json:"gateway,omitempty"`
}

// Candidate is a rule that names the host. LostBecause is empty if it is in force.
type Candidate struct {
	Rule        string `json:"rule"`
	LostBecause string `json:"lostBecause,omitempty"`
}

// Route is one rule of the route configuration. The first that matches a call takes it.
type Route struct {
	Name    string   `json:"name,omitempty"`
	Match   string   `json:"match"`
	Targets []Target `json:"targets"`
	// Policy lists the timeout, retries and faults.
	Policy []string `json:"policy,omitempty"`
	// Taken marks the one that the call takes.
	Taken bool `json:"taken,omitempty"`
}

// Target is a cluster and its share of a route's calls.
type Target struct {
	Cluster string  `json:"cluster"`
	Percent float64 `json:"percent"`
}

// Cluster is a destination of some route.
type Cluster struct {
	Name             string      `json:"name"`
	Balancer         string      `json:"balancer"`
	Transport        string      `json:"transport"`
	DestinationRules []Candidate `json:"destinationRules,omitempty"`
	Endpoints        []Endpoint  `json:"endpoints"`
}

// Endpoint is one of a service's endpoints. Priority and Weight count only if LeftOut is empty.
type Endpoint struct {
	Address  string `json:"address"`
	Shard    string `json:"shard"`
	Workload string `json:"workload,omitempty"`
	Locality string `json:"locality,omitempty"`
	Priority int    `json:"priority"`
	Weight   uint64 `json:"weight"`
	LeftOut  string `json:"leftOut,omitempty"`
	// Transport is set where the endpoints of a cluster may differ in it.
	Transport string `json:"transport,omitempty"`

	Origin Origin `json:"-"`
}

// Origin is where an Endpoint comes from. It is unset for a gateway, and for a name that the service itself gives.
type Origin struct {
	Endpoint *model.Endpoint
	Cluster  string
	// Secured means that it is called with the mesh's certificates, and BehindGateway that this is done through one.
	Secured, BehindGateway bool
}

// WriteText writes the explanation for a terminal.
func (e Explanation) WriteText(w io.Writer) error {
	p := newPrinter(w)
	p.line("Target", e.Target)
	p.line("Client", e.Client.String())
	if e.Problem == "" {
		e.writeWay(p)
	}
	if e.Verdict.Outcome != "" {
		p.line()
		e.Verdict.write(p)
	}
	return p.Flush()
}

func (e Explanation) writeWay(p printer) {
	for _, step := range e.Path {
		p.line(step.Of, step.Chosen)
	}
	heading := "The route that takes it"
	if !e.Client.Gateway {
		heading = "Routes, of which the first that matches wins"
		p.line("Service", cmp.Or(e.Service, "none"))
	}
	p.candidates("Routed by", e.VirtualServices)
	p.line()
	p.line(heading)
	if len(e.Routes) == 0 {
		p.line("  none, so every call fails")
	}
	for i, route := range e.Routes {
		details := route.Policy
		if route.Name != "" {
			details = append([]string{"route " + strconv.Quote(route.Name)}, details...)
		}
		p.line(fmt.Sprintf("  %d. %s (%s)", i+1, route.Match, strings.Join(details, "; ")))
		for _, target := range route.Targets {
			p.line(fmt.Sprintf("     %5.4g%%  %s", target.Percent, target.Cluster))
		}
	}
	for _, cluster := range e.Clusters {
		p.line()
		cluster.write(p)
	}
	if e.Call.Request != "" {
		p.line()
		e.Call.write(p)
	}
}

func (c Client) String() string {
	var parts []string
	if c.Sidecar {
		parts = append(parts, "sidecar")
	}
	if c.Gateway {
		parts = append(parts, "gateway")
	}
	for _, part := range [][2]string{
		{"pod", c.Pod}, {"namespace", c.Namespace}, {"cluster", c.Cluster}, {"locality", c.Locality}, {"network", c.Network}, {"labels", c.Labels.String()},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

func (p printer) candidates(heading string, candidates []Candidate) {
	for _, candidate := range candidates {
		if candidate.LostBecause == "" {
			p.line(heading, candidate.Rule)
		} else {
			p.line(strings.Repeat(" ", len(heading)-len(strings.TrimSpace(heading)))+"Not by", candidate.Rule+": "+candidate.LostBecause)
		}
	}
}

func (c Cluster) write(p printer) {
	p.line("Cluster " + c.Name + ": " + c.Balancer + ", " + c.Transport)
	p.candidates("  Set by", c.DestinationRules)
	if len(c.Endpoints) == 0 {
		p.line("  no endpoints, so its calls fail")
		return
	}
	_ = p.Flush() // The table's columns are its own. A lasting error shows at the last Flush.
	p.line("  ADDRESS", "SHARD", "WORKLOAD", "LOCALITY", "TRAFFIC")
	for _, e := range c.Endpoints {
		traffic := fmt.Sprintf("priority %d, weight %d", e.Priority, e.Weight)
		if e.Transport != "" {
			traffic += ", " + e.Transport
		}
		if e.LeftOut != "" {
			traffic = "none: " + e.LeftOut
		}
		p.line("  "+e.Address, e.Shard, cmp.Or(e.Workload, "-"), cmp.Or(e.Locality, "-"), traffic)
	}
}
