package resolve_test

import (
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

func guardIn(namespace string, services catalog, objects ...ir.Object) resolve.Guard {
	index, _ := indexOf(nil).With(ir.EditsOf(objects...))
	client := (&model.Proxy{IsSidecar: true, Namespace: namespace}).Track()
	r := resolve.Resolver{Catalog: services.under(index), Client: client, Lowering: gen.LoweringFor(false)}
	return r.Resolve(xds.Listener, xds.VirtualInbound).(resolve.InboundListener).Guard
}

func TestOnlyTheNamedServiceIsAsked(t *testing.T) {
	services := catalog{
		serviceEntry("one.example", "auth", 0), serviceEntry("hidden.example", "auth", 0, "."),
		serviceEntry("two.example", "auth", 0), serviceEntry("two.example", "shop", 1),
		serviceEntry("opa.auth.svc.cluster.local", "auth", 0), serviceEntry("opa.auth.svc.cluster.local", "bank", 1, "."),
		serviceEntry("headless.example", "auth", 0),
	}
	services[len(services)-1].Headless = true
	policy := &ir.Authorization{Source: &ir.Source{Ref: model.ObjectRef{Namespace: "istio-system"}}, Action: ir.Custom, Provider: "p"}
	for _, c := range []struct {
		client, service        string
		port                   uint32
		twice, asked, overGRPC bool
	}{
		{client: "shop", service: "one.example", port: 80, asked: true},
		{client: "bank", service: "auth/two.example", port: 80, asked: true},
		{client: "shop", service: "auth/two.example", port: 80}, // The client's cluster leads to its own namespace's entry.
		{client: "bank", service: "two.example", port: 80},
		{client: "shop", service: "opa.auth.svc.cluster.local", port: 80, asked: true},
		{client: "shop", service: "headless.example", port: 80},
		{client: "shop", service: "one.example", port: 80, overGRPC: true},
		{client: "shop", service: "hidden.example", port: 80},
		{client: "shop", service: "one.example", port: 81},
		{client: "shop", service: "one.example", port: 80 + 1<<16},
		{client: "shop", service: "one.example", port: 80, twice: true},
	} {
		settings := ir.Authorizer{Service: c.service, Port: c.port}
		if !c.overGRPC {
			settings.HTTP = ir.Some(settings.HTTP.Get())
		}
		provider := ir.Provider{Name: "p", Authorizer: ir.Some(settings)}
		mesh := &ir.Mesh{Source: &ir.Source{}, Providers: []ir.Provider{provider}}
		if c.twice {
			mesh.Providers = append(mesh.Providers, provider)
		}
		if guard := guardIn(c.client, services, mesh, policy); guard.Authorizers.Len() != 1 || (len(guard.Clusters()) == 1) != c.asked {
			t.Errorf("%+v: got %+v", c, guard.Authorizers.Slice())
		}
	}
}

func TestUnreadPolicyClosesItsNamespace(t *testing.T) {
	for _, kind := range []ir.UnreadKind{ir.UnreadAuthorization, ir.UnreadPeerAuthentication, ir.UnreadRequestAuthentication} {
		unread := &ir.Unread{Source: &ir.Source{Ref: model.ObjectRef{Namespace: "shop"}}, MayHold: kind}
		if own, other := guardIn("shop", nil, unread).Closed, guardIn("bank", nil, unread).Closed; !own || other {
			t.Errorf("unread %s closes its own namespace: %v, and another: %v", kind, own, other)
		}
	}
}
