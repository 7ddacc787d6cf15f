package xdslint

import (
	"errors"
	"net"
	"strconv"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
)

// Server follows the listener of a gRPC server to its routes, and returns every fault on the way.
func Server(source Source, listener *listenerv3.Listener) error {
	w := &walk{Source: source}
	w.visit("listener", listener.GetName(), listener, func() {
		socket := listener.GetAddress().GetSocketAddress()
		address := net.JoinHostPort(socket.GetAddress(), strconv.Itoa(int(socket.GetPortValue())))
		w.require(strings.HasSuffix(listener.GetName(), address), "its address %s is not the one in its name", address)
		w.require(len(listener.GetListenerFilters()) == 0 && !listener.GetUseOriginalDst().GetValue(), "it has listener filters or use_original_dst")
		w.require(len(listener.GetFilterChains()) > 0, "it has no filter chain")
		for _, chain := range listener.GetFilterChains() {
			w.serverTLS(chain)
			w.serverFilters(chain.GetFilters())
		}
	})
	return errors.Join(w.faults...)
}

func (w *walk) serverTLS(chain *listenerv3.FilterChain) {
	socket, tls := chain.GetTransportSocket(), &tlsv3.DownstreamTlsContext{}
	if socket == nil {
		return
	}
	w.require(socket.GetName() == "envoy.transport_sockets.tls" && socket.GetTypedConfig().UnmarshalTo(tls) == nil, "its transport socket is not TLS")
	common := tls.GetCommonTlsContext()
	w.require(common.GetTlsCertificateProviderInstance() != nil, "its certificate is not from a provider")
	w.require(!tls.GetRequireSni().GetValue(), "it requires SNI")
	w.require(!tls.GetRequireClientCertificate().GetValue() || common.GetValidationContext().GetCaCertificateProviderInstance() != nil,
		"its roots are not from a provider")
	w.require(len(common.GetValidationContext().GetMatchSubjectAltNames()) == 0, "it matches the client's names") //nolint:staticcheck // gRPC reads only this field.
}

func (w *walk) serverFilters(filters []*listenerv3.Filter) {
	manager := &hcmv3.HttpConnectionManager{}
	if len(filters) != 1 || filters[0].GetTypedConfig().UnmarshalTo(manager) != nil {
		w.require(false, "a chain needs an HTTP connection manager and nothing else")
		return
	}
	names := w.httpFilters(manager, &rbacfilterv3.RBAC{})
	name := manager.GetRds().GetRouteConfigName()
	w.require(name != "" && manager.GetRds().GetConfigSource().GetAds() != nil, "unless its routes come by ads, an edit drains connections")
	routes := w.Routes(name)
	w.visit("routes", name, routes, func() {
		for _, host := range routes.GetVirtualHosts() {
			for _, route := range host.GetRoutes() {
				w.serverRoute(route, names)
			}
		}
	})
}

func (w *walk) serverRoute(route *routev3.Route, filters map[string]bool) {
	w.match(route.GetMatch())
	w.require(route.GetNonForwardingAction() != nil, "a server fails the calls of a route that forwards")
	for name, config := range route.GetTypedPerFilterConfig() {
		override := &rbacfilterv3.RBACPerRoute{}
		w.require(filters[name], "the listener has no filter %q, so its override is ignored", name)
		w.require(config.UnmarshalTo(override) == nil && override.GetRbac().GetRules() != nil, "the override of %q has no RBAC rules", name)
		for _, policy := range override.GetRbac().GetRules().GetPolicies() {
			w.require(policy.GetCondition() == nil && policy.GetCheckedCondition() == nil, "a policy has a condition")
			w.principals(policy.GetPrincipals()...)
			w.permissions(policy.GetPermissions()...)
		}
	}
}

func (w *walk) principals(principals ...*rbacv3.Principal) {
	for _, p := range principals {
		switch kind := p.GetIdentifier().(type) {
		case *rbacv3.Principal_AndIds:
			w.principals(kind.AndIds.GetIds()...)
		case *rbacv3.Principal_OrIds:
			w.principals(kind.OrIds.GetIds()...)
		case *rbacv3.Principal_NotId:
			w.principals(kind.NotId)
		case *rbacv3.Principal_Authenticated_:
			w.regex(kind.Authenticated.GetPrincipalName().GetSafeRegex())
		case *rbacv3.Principal_Any, *rbacv3.Principal_DirectRemoteIp:
		default:
			w.require(false, "not every server evaluates %T", kind)
		}
	}
}

func (w *walk) permissions(permissions ...*rbacv3.Permission) {
	for _, p := range permissions {
		switch kind := p.GetRule().(type) {
		case *rbacv3.Permission_AndRules:
			w.permissions(kind.AndRules.GetRules()...)
		case *rbacv3.Permission_OrRules:
			w.permissions(kind.OrRules.GetRules()...)
		case *rbacv3.Permission_NotRule:
			w.permissions(kind.NotRule)
		case *rbacv3.Permission_Header:
			name := kind.Header.GetName()
			w.require(name != ":scheme" && !strings.HasPrefix(name, "grpc-") && name == strings.ToLower(name), "header %q is refused or invisible", name)
			w.regex(kind.Header.GetStringMatch().GetSafeRegex())
		case *rbacv3.Permission_UrlPath:
			w.regex(kind.UrlPath.GetPath().GetSafeRegex())
		case *rbacv3.Permission_Any, *rbacv3.Permission_DestinationIp, *rbacv3.Permission_DestinationPort:
		default:
			w.require(false, "not every server evaluates %T", kind)
		}
	}
}
