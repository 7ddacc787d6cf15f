package analysis

import (
	"cmp"
	"fmt"
	"iter"
	"net/http"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// follower takes one call from its client to each server that may get it, and writes down what it finds.
type follower struct {
	*auditor
	// r resolves for the client.
	r        resolve.Resolver
	client   model.Proxy
	caller   Resident
	out      *report.Explanation
	compiled ir.Regexps
}

// leg is a share of the calls on its way to a cluster.
type leg struct {
	request
	percent float64
	// routed means that the client reads the request. Otherwise it passes a connection on.
	routed bool
	retry  ir.Retry
}

// blame is what stands in a call's way, and where to change that. The zero value is nothing.
type blame struct {
	cause  string
	object model.ObjectRef
	field  string
}

func blameOn(source *ir.Source, field, cause string) blame {
	if source == nil {
		return blame{cause: cause}
	}
	located := source.Finding(model.Error, field, cause, "")
	return blame{cause, located.Object, located.Field}
}

// fail notes that a share of the calls fails. With 0, something is wrong that no call shows.
func (f *follower) fail(percent float64, b blame) {
	f.out.Verdict.Add(report.Cause{Percent: percent, Cause: b.cause, Object: b.object, Field: b.field})
}

func (f *follower) assume(format string, args ...any) {
	f.out.Verdict.Assume(fmt.Sprintf(format, args...))
}

// followRoutes takes a request through the routes of one port of a host.
func (f *follower) followRoutes(name xds.ClusterName, routes resolve.RouteConfig, req request) {
	rules := routes.Rules.Slice()
	taken := slices.IndexFunc(rules, func(rule resolve.RouteRule) bool { return rule.Match.Matches(req.Request) })
	var b resolve.Branch
	index := 0
	for branch, count := range f.r.RouteBranches(name) {
		if b, index = branch, index+count; taken >= 0 && index > taken {
			break
		}
	}
	if taken < 0 {
		f.fail(100, blameOn(cmp.Or(b.Root.Source, b.Owner.Source), "spec.http", "no route matches the call"))
		return
	}
	f.out.Routes[taken].Taken = true
	f.followRule(b, rules[taken], name.Port, req)
}

// followRule takes the branch that the rule was made from, which is unset for a default route.
func (f *follower) followRule(b resolve.Branch, rule resolve.RouteRule, port uint16, req request) {
	f.out.Call.Route = describeBranch(b)
	at := func(field, cause string) blame { return blameOn(b.Owner.Source, routePath(b)+field, cause) }
	percent := 100.0
	if fault := rule.Fault.Get(); !rule.Answers() || !f.client.Proxyless {
		abort, delay := fault.Abort.Get(), fault.Delay.Get()
		// Envoy starts a route's timeout after the delay.
		if timeout := rule.Timeout.Get(); f.client.Proxyless && timeout > 0 && delay.Fixed >= timeout && delay.Percent > 0 {
			f.fail(delay.Percent, at(".fault.delay", fmt.Sprintf("the route delays calls by %s, and their timeout is %s", delay.Fixed, timeout)))
			percent -= delay.Percent
		}
		if (abort.HTTPStatus >= http.StatusBadRequest || cmp.Or(abort.GRPCStatus, "OK") != "OK") && abort.Percent > 0 {
			f.fail(percent*abort.Percent/100, at(".fault.abort", "the route aborts calls on purpose"))
			percent -= percent * abort.Percent / 100
		}
	}
	switch status := rule.DirectResponse.Get().Status; {
	case percent <= 0:
	case b.Route == nil:
		for target := range rule.Targets.All() {
			f.followCluster(target.Cluster.Whole(), leg{req, percent, true, retryOf(rule)})
			break // The others are parts of the same cluster.
		}
	case len(b.Route.Destinations) > 0:
		req = req.rewritten(rule.Match.Path, rule.Rewrite.Get())
		f.followDestinations(b, port, leg{req, percent, true, retryOf(rule)}, rule.Headers.Get().Request)
	case b.Route.Delegate.IsSet():
		f.fail(percent, at(".delegate", f.delegateFault(b.Owner, b.Route)))
	case b.Route.Redirect.IsSet() && req.isGRPC():
		f.fail(percent, at(".redirect", "the route redirects, and gRPC follows no redirect"))
	case b.Route.DirectResponse.IsSet() && (req.isGRPC() || status >= http.StatusBadRequest):
		f.fail(percent, at(".directResponse", fmt.Sprintf("the route answers with HTTP status %d itself", status)))
	case !rule.Answers():
		f.fail(percent, at(".route", "the route has no destination"))
	}
}

// retryOf returns the retries that try another endpoint.
func retryOf(rule resolve.RouteRule) ir.Retry {
	if retry := rule.Retry.Get(); retry.AvoidPreviousHosts.Or(!rule.Hash.IsSet()) {
		return retry
	}
	return ir.Retry{}
}

func describeBranch(b resolve.Branch) string {
	if b.Route == nil {
		return "the service's default"
	}
	place := func(set resolve.RouteSet, field string) string {
		return set.Finding(model.Warning, field, "", "").String()
	}
	text := place(b.Owner, routePath(b))
	if b.Root.Source != nil {
		for i := range b.Root.Object.HTTP {
			if &b.Root.Object.HTTP[i] == b.RootRoute {
				text += ", to which " + place(b.Root, model.ItemPath("spec.http", i)) + " delegates"
			}
		}
	}
	return text
}

// sharesOf yields the index of each destination that gets calls, with its part of them.
func sharesOf(destinations []ir.WeightedDestination) iter.Seq2[int, float64] {
	var total float64
	for _, to := range destinations {
		total += float64(to.Weight)
	}
	return func(yield func(int, float64) bool) {
		for i, to := range destinations {
			if len(destinations) == 1 && !yield(i, 1) || len(destinations) > 1 && to.Weight > 0 && !yield(i, float64(to.Weight)/total) {
				return
			}
		}
	}
}

func (f *follower) followDestinations(b resolve.Branch, port uint16, l leg, edits ir.HeaderOperations) {
	shared := false
	for i, share := range sharesOf(b.Route.Destinations) {
		weighted, part := b.Route.Destinations[i], l
		part.percent, shared = l.percent*share, true
		if !f.client.Proxyless {
			part.request = l.withHeaders(weighted.Headers.Get().Request).withHeaders(edits)
		}
		if to, exists := f.r.DestinationOf(resolve.HostConfig{Mesh: f.mesh}, b.Owner, weighted.Destination, port); exists {
			f.followCluster(to.Name, part)
		} else {
			f.fail(part.percent, f.missing(b.Owner, destinationPath(routePath(b), i), weighted.Destination, port))
		}
	}
	if !shared {
		f.fail(l.percent, blameOn(b.Owner.Source, routePath(b)+".route", "no destination of the route has a weight"))
	}
}

func (f *follower) missing(owner resolve.RouteSet, field string, to ir.Destination, port uint16) blame {
	fault := f.destinationFaultFor(f.r, owner, f.mesh.FullHost(to.Host, owner.Ref.Namespace), to, []uint16{port})
	return blameOn(owner.Source, field+fault.field, cmp.Or(fault.cause, "the client does not get this destination"))
}

// followStream takes a connection to its targets. The set, if there is one, is where those come from.
func (f *follower) followStream(set resolve.RouteSet, action resolve.StreamAction, port uint16, req request) {
	f.out.Call.Route = "the service's default"
	if set.Source != nil {
		f.out.Call.Route = set.Ref.String()
	}
	for _, target := range explainTargets(action.Targets) {
		switch name, _ := xds.ParseClusterName(target.Cluster); {
		case name.IsOutbound():
			f.followCluster(name, leg{request: req, percent: target.Percent})
		case name == xds.Passthrough:
			f.assume(leavesMesh)
		default:
			f.fail(target.Percent, f.missingStream(set, port))
		}
	}
}

const leavesMesh = "the address that was dialled answers: the sidecar passes the connection on as it is"

func (f *follower) missingStream(set resolve.RouteSet, port uint16) blame {
	if set.Source == nil {
		return blame{cause: "the connection is closed, for want of a route, a backend or a certificate"}
	}
	for _, list := range []struct {
		field  string
		routes []ir.StreamRoute
	}{{"spec.tls", set.Object.TLS}, {"spec.tcp", set.Object.TCP}} {
		for i, route := range list.routes {
			for j, to := range route.Destinations {
				if _, exists := f.r.DestinationOf(resolve.HostConfig{Mesh: f.mesh}, set, to.Destination, port); !exists {
					return f.missing(set, destinationPath(model.ItemPath(list.field, i), j), to.Destination, port)
				}
			}
		}
	}
	return blameOn(set.Source, "spec", "no route takes the connection")
}
