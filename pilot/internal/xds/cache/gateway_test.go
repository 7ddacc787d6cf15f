package cache

import (
	"fmt"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func (e *Engine) atGateway(typ xds.Type, name string) resolve.ResourceSpec {
	e.Flush()
	return resolverFor(&model.Proxy{IsGateway: true, SDS: true, Namespace: "shop"}, e.snapshot()).Resolve(typ, name)
}

// chainsOf maps each server name of a port to its route table, which is empty where connections are not taken for HTTP.
func (e *Engine) chainsOf(port int) map[string]string {
	chains := map[string]string{}
	listener, _ := e.atGateway(xds.Listener, fmt.Sprint("0.0.0.0_", port)).(resolve.GatewayListener)
	for chain := range listener.Chains.All() {
		chains[chain.ServerName] = chain.Routes
	}
	return chains
}

func madeGateway(port uint16) *ir.Gateway {
	return &ir.Gateway{
		Source: &ir.Source{Ref: model.ObjectRef{Kind: "KubernetesGateway", Namespace: "shop", Name: "made"}}, Namespace: "shop", Class: "pilotd", OwnPorts: true,
		Servers: []ir.Server{{Name: "made", AttachedAs: "shop/edge", Port: port, HTTP: true, Isolated: true, Hosts: []ir.ServerHost{{Namespace: "*", Host: "*"}}}},
	}
}

func TestAFaultyServerClosesItsOwnHostsAndNoOthers(t *testing.T) {
	e := newEngine()
	e.apply(rule(`Gateway shop/a {servers: [{port: {number: 80, name: a, protocol: HTTP}, hosts: [a.test], bind: "unix:///a"},
		{port: {number: 443, name: b, protocol: TLS}, hosts: [db.test], tls: {mode: MUTUAL}}]}`),
		rule(`Gateway shop/b {servers: [{port: {number: 80, name: a, protocol: HTTP}, hosts: [b.test]},
		{port: {number: 443, name: b, protocol: HTTPS}, hosts: ["*.test"], tls: {mode: SIMPLE, credentialName: c}}]}`))
	if got, want := fmt.Sprint(e.chainsOf(80), e.chainsOf(443)), "map[:http.80] map[*.test:https.443.b.b.shop db.test:]"; got != want {
		t.Errorf("got the chains %s, want %s", got, want)
	}
}

func TestAnotherNamespaceCannotAddServersToAGatewaysOwnProxies(t *testing.T) {
	e := newEngine()
	e.apply(rule("Gateway bank/in {servers: [{port: {number: 81, name: a, protocol: HTTP}, hosts: ['*']}]}"))
	if len(e.chainsOf(81)) != 1 {
		t.Fatal("Istio's Gateway does not select across namespaces")
	}
	e.ApplyConfig(ir.EditsOf(madeGateway(80)))
	if len(e.chainsOf(81)) != 0 || len(e.chainsOf(80)) != 1 {
		t.Errorf("got the chains %v and %v", e.chainsOf(80), e.chainsOf(81))
	}
}

func TestHostsInheritABoundedSize(t *testing.T) {
	e := newEngine()
	e.ApplyConfig(ir.EditsOf(madeGateway(80)))
	e.applyMany(1, fmt.Sprintf("VirtualService shop/wide {hosts: ['*'], gateways: [edge], http: [{directResponse: {status: 200, body: {string: x%0500000d}}}]}", 0))
	e.applyMany(200, "VirtualService shop/v# {hosts: [h#.test], gateways: [edge], http: [{match: [{uri: {exact: /a}}], directResponse: {status: 200}}]}")
	heirs := 0
	for _, host := range virtualHostsOf(e.atGateway(xds.Route, "http.80")) {
		heirs += len(host.GetRoutes()) - 1
	}
	if heirs < 30 || heirs > 70 {
		t.Errorf("%d hosts have inherited half a megabyte; want between 16 and 32 MiB in all", heirs)
	}
}

func TestAHostThatCannotInheritSomeRulesInheritsNoWiderOnes(t *testing.T) {
	e := newEngine()
	e.ApplyConfig(ir.EditsOf(madeGateway(80)))
	e.applyMany(1, fmt.Sprintf("VirtualService shop/admin {hosts: ['*.test'], gateways: [edge], http: [{name: admin, match: [{uri: {prefix: /admin}}], directResponse: {status: 403, body: {string: x%0500000d}}}]}", 0))
	e.applyMany(1, "VirtualService shop/rest {hosts: ['*'], gateways: [edge], http: [{name: rest, directResponse: {status: 200}}]}")
	e.applyMany(200, "VirtualService shop/v# {hosts: [h#.test], gateways: [edge], http: [{match: [{uri: {exact: /a}}], directResponse: {status: 200}}]}")
	lengths := map[int]int{}
	for name, host := range virtualHostsOf(e.atGateway(xds.Route, "http.80")) {
		if name[0] == 'h' {
			lengths[len(host.GetRoutes())]++
		}
	}
	if lengths[1] == 0 || lengths[2] > 0 || lengths[3] == 0 {
		t.Errorf("by their number of rules, the hosts are %v; want some with all three, and the rest with only their own", lengths)
	}
}

func TestOnlySoManyTablesAreScoped(t *testing.T) {
	e := newEngine()
	e.applyMany(40, `Gateway shop/g# {servers: [{port: {number: 443, name: a, protocol: HTTPS}, hosts: ["*.t#.test"], tls: {mode: SIMPLE, credentialName: c}}]}`)
	s := e.connectScoped("shop")
	defer s.Close()
	if got := len(s.subscriptions[xds.ScopedRoute]); got != 16*xds.NumScopes {
		t.Errorf("the gateway has %d scopes, want those of 16 tables", got)
	}
}
