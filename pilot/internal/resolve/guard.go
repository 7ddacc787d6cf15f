package resolve

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Guard is all that a sidecar checks of the requests and connections that it takes, beyond TLS. It is comparable.
type Guard struct {
	// Closed lets nothing pass. The sidecar may have a policy that pilotd has never read.
	Closed bool
	// ClosedToHTTP lets no request pass, in place of a RequestAuthentication that was refused.
	ClosedToHTTP bool
	Issuers      model.List[Issuer]
	// Policies has those of every action, and dry runs too.
	Policies     model.List[*ir.Authorization]
	TrustDomains model.List[string]
	// Authorizers has one for each provider that a Custom policy names, in order of name.
	Authorizers model.List[Authorizer]
	// ListenerDigest stands for the rules of tokens and of Custom policies, which no route table can hold. It is empty without any.
	ListenerDigest string
}

// Issuer is a JWTProvider with its keys.
type Issuer struct {
	*ir.JWTProvider
	// Keys is the inline JWKS, or the one that was fetched. It may be empty, or invalid.
	Keys string
}

// Authorizer is a provider as one sidecar finds it.
type Authorizer struct {
	Provider string
	// Settings is unset if the provider cannot be asked.
	Settings ir.Optional[ir.Authorizer]
	Cluster  xds.ClusterName
}

// NeedsToken reports whether a request may be refused for lack of one, whatever the policies say.
func (g Guard) NeedsToken() bool {
	return g.ClosedToHTTP || slices.ContainsFunc(g.Issuers.Slice(), func(issuer Issuer) bool { return issuer.Required })
}

// Clusters returns those that the sidecar must have, whatever its Scope imports.
func (g Guard) Clusters() (names []xds.ClusterName) {
	for authorizer := range g.Authorizers.All() {
		if authorizer.Settings.IsSet() && !slices.Contains(names, authorizer.Cluster) {
			names = append(names, authorizer.Cluster)
		}
	}
	return names
}

func (r Resolver) guard() Guard {
	mesh, namespace := r.Catalog.Mesh(), r.Client.Namespace()
	for _, kind := range []ir.UnreadKind{ir.UnreadAuthorization, ir.UnreadPeerAuthentication, ir.UnreadRequestAuthentication} {
		if mesh.mayLack(kind, namespace) {
			return Guard{Closed: true}
		}
	}
	var authentications []*ir.RequestAuthentication
	var policies []*ir.Authorization
	for _, namespace := range slices.Compact([]string{namespace, mesh.RootNamespace()}) {
		authentications = append(authentications, selectingClient[*ir.RequestAuthentication](r, SelectedAuthenticationsKey, namespace)...)
		policies = append(policies, selectingClient[*ir.Authorization](r, SelectedAuthorizationsKey, namespace)...)
	}
	authentications = slices.DeleteFunc(authentications, func(policy *ir.RequestAuthentication) bool { return r.missesTargets(policy.Source, policy.Targets) })
	policies = slices.DeleteFunc(policies, func(policy *ir.Authorization) bool { return r.missesTargets(policy.Source, policy.Targets) })
	guard := Guard{
		ClosedToHTTP: slices.ContainsFunc(authentications, func(policy *ir.RequestAuthentication) bool { return policy.Fallback }),
		Issuers:      r.issuers(authentications),
		Policies:     model.ListOf(policies...), TrustDomains: mesh.Config.TrustDomains, Authorizers: r.authorizers(policies),
	}
	guard.ListenerDigest = listenerDigest(guard)
	return guard
}

// missesTargets reports whether a policy has targets, and none is a Gateway of the client's. Only the root namespace may name a class.
func (r Resolver) missesTargets(policy *ir.Source, targets []ir.Target) bool {
	return len(targets) > 0 && !slices.ContainsFunc(r.Gateways(), func(gateway *ir.Gateway) bool {
		return gateway.Class != "" && slices.ContainsFunc(targets, func(target ir.Target) bool {
			return target.Kind == "Gateway" && target.Name.Name == gateway.Target.Name && policy.Ref.Namespace == gateway.Target.Namespace ||
				target.Kind == "GatewayClass" && target.Name.Name == gateway.Class && policy.Ref.Namespace == r.Catalog.Mesh().RootNamespace()
		})
	})
}

// listenerDigest is the same on every replica. It leaves out fetched keys, which change no rule.
func listenerDigest(guard Guard) string {
	if guard.Issuers.Empty() && guard.Authorizers.Empty() {
		return ""
	}
	digest := sha256.New()
	for issuer := range guard.Issuers.All() {
		rules := *issuer.JWTProvider
		rules.FetchTimeout = ir.Optional[time.Duration]{} // It would print as an address.
		fmt.Fprintf(digest, "%#v", rules)
	}
	for policy := range guard.Policies.All() {
		if policy.Action == ir.Custom {
			fmt.Fprintf(digest, "%q%#v", policy.Provider, policy.Rules)
		}
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// issuers are in order of name, as in Istio.
func (r Resolver) issuers(authentications []*ir.RequestAuthentication) model.List[Issuer] {
	var issuers []Issuer
	for _, policy := range authentications {
		for i := range policy.Providers {
			issuers = append(issuers, Issuer{&policy.Providers[i], r.keysOf(&policy.Providers[i])})
		}
	}
	slices.SortStableFunc(issuers, func(a, b Issuer) int { return cmp.Compare(a.Issuer, b.Issuer) })
	return model.ListOf(issuers...)
}

func (r Resolver) authorizers(policies []*ir.Authorization) model.List[Authorizer] {
	var names []string
	for _, policy := range policies {
		if policy.Action == ir.Custom {
			names = append(names, policy.Provider)
		}
	}
	slices.Sort(names)
	var authorizers []Authorizer
	for _, name := range slices.Compact(names) {
		authorizer := Authorizer{Provider: name}
		if providers := r.Catalog.Mesh().Config.ProvidersNamed(name); len(providers) == 1 {
			if cluster, ok := r.authorizerCluster(providers[0].Authorizer.Get()); ok {
				authorizer.Settings, authorizer.Cluster = providers[0].Authorizer, cluster
			}
		}
		authorizers = append(authorizers, authorizer)
	}
	return model.ListOf(authorizers...)
}

func (r Resolver) authorizerCluster(settings ir.Authorizer) (xds.ClusterName, bool) {
	namespace, host, ok := settings.ServiceName()
	if !ok || settings.Fault != "" || settings.Port > math.MaxUint16 || !r.leadsTo(namespace, host) {
		return xds.ClusterName{}, false
	}
	name := xds.ClusterName{Host: host, Port: uint16(settings.Port)}
	to, exists := r.Destination(name)
	return name, exists && AuthorizerFault(to.Service, to.port, settings) == ""
}

// leadsTo reports whether the client's clusters of a host lead to the very service that a provider's settings name, with
// a namespace or without. Otherwise a ServiceEntry in another namespace could answer in its place.
func (r Resolver) leadsTo(namespace, host string) bool {
	hostConfig := r.Host(host)
	service := r.definition(hostConfig)
	return service != nil && (service.Namespace == namespace || namespace == "" && (len(hostConfig.Services) == 1 || OwnsHost(service)))
}

// AuthorizerFault says why no check could ever reach a service's port, or is empty. With failOpen, all would pass.
func AuthorizerFault(service *model.DescribedService, port model.Port, settings ir.Authorizer) string {
	switch {
	case service.Headless || service.Resolution == model.Passthrough || service.Resolution == model.DynamicDNS:
		return service.Host + " is headless or has no endpoints of its own, so a sidecar has no address to ask"
	case !settings.HTTP.IsSet() && service.Resolution != model.Alias && port.Speaks() != model.HTTP2:
		return fmt.Sprintf("port %d of %s is not declared as grpc or http2", port.Number, service.Host)
	default:
		return ""
	}
}
