package sidecar

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	headermutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// scopeHeader carries a request's scope, since Envoy chooses one only by a header. All listeners know
// all scopes, so it must replace any that a caller sends, or a plaintext port would reach the routes of a secure one.
const scopeHeader = "x-pilotd-scope"

// scopeKeyPrefix stands for a table, whose own name has users' text.
func scopeKeyPrefix(table string) string {
	digest := sha256.Sum256([]byte(table))
	return fmt.Sprintf("%x-", digest[:16])
}

// RouteScope builds a scope.
func RouteScope(v resolve.RouteScope) *routev3.ScopedRouteConfiguration {
	key := &routev3.ScopedRouteConfiguration_Key_Fragment_StringKey{StringKey: scopeKeyPrefix(v.Name.Table) + strconv.Itoa(int(v.Name.Index))}
	return &routev3.ScopedRouteConfiguration{
		Name: v.Name.String(), RouteConfigurationName: v.Name.String(),
		Key: &routev3.ScopedRouteConfiguration_Key{Fragments: []*routev3.ScopedRouteConfiguration_Key_Fragment{{Type: key}}},
	}
}

// ScopeKeeper builds the listener xds.ScopeKeeper. It needs no guard: it has no socket, and no listener of a gateway hands connections on.
func ScopeKeeper() *listenerv3.Listener {
	manager := connectionManager(xds.ScopeKeeper, "", ir.SidecarSettings{})
	manager.RouteSpecifier = scopedRoutes()
	l := newListener(xds.ScopeKeeper, netip.AddrPortFrom(netip.IPv6Loopback(), xds.OutboundPort), netip.Addr{}, corev3.TrafficDirection_OUTBOUND)
	l.BindToPort = wrapperspb.Bool(false)
	l.FilterChains = []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{networkFilterNamed("http_connection_manager", manager)}}}
	return l
}

func routeByScope(manager *hcmv3.HttpConnectionManager, table string) {
	choice := &mutationrulesv3.HeaderMutation_Append{Append: &corev3.HeaderValueOption{
		Header:       &corev3.HeaderValue{Key: scopeHeader, Value: scopeKeyPrefix(table) + "%CEL(" + scopeExpression() + ")%"},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}}
	manager.RouteSpecifier = scopedRoutes()
	manager.EarlyHeaderMutationExtensions = []*corev3.TypedExtensionConfig{{
		Name:        "envoy.http.early_header_mutation.header_mutation",
		TypedConfig: common.Typed(&headermutationv3.HeaderMutation{Mutations: []*mutationrulesv3.HeaderMutation{{Action: choice}}}),
	}}
}

// scopedRoutes is the same for all listeners, so that they share one subscription.
func scopedRoutes() *hcmv3.HttpConnectionManager_ScopedRoutes {
	byHeader := &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_{
		HeaderValueExtractor: &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor{
			Name: scopeHeader, ExtractType: &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_Index{},
		},
	}
	return &hcmv3.HttpConnectionManager_ScopedRoutes{ScopedRoutes: &hcmv3.ScopedRoutes{
		Name:            xds.ScopeKeeper,
		ScopeKeyBuilder: &hcmv3.ScopedRoutes_ScopeKeyBuilder{Fragments: []*hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder{{Type: byHeader}}},
		RdsConfigSource: routeSource(),
		ConfigSpecifier: &hcmv3.ScopedRoutes_ScopedRds{ScopedRds: &hcmv3.ScopedRds{ScopedRdsConfigSource: routeSource()}},
	}}
}

// scopeExpression is xds.ScopeOf in CEL, for a host in any case and with any port.
var scopeExpression = sync.OnceValue(func() string {
	var terms []string
	for bit := uint8(1); bit < xds.NumScopes; bit <<= 1 {
		var anywhere, inFirstLabel characterSplit
		for position, character := range xds.HostAlphabet {
			code, more := xds.CharacterCodes(position)
			anywhere.add(character, code&bit != 0)
			if character != '.' {
				inFirstLabel.add(character, more&bit != 0)
			}
		}
		terms = append(terms, fmt.Sprintf("(%s == %s ? 0 : %d)", anywhere.isEvenBefore(":"), inFirstLabel.isEvenBefore(".:"), bit))
	}
	return strings.Join(terms, " + ")
})

// characterSplit divides characters by whether they flip a bit. The hyphen comes first, where it is no range.
type characterSplit struct{ flipping, others string }

func (s *characterSplit) add(character rune, flips bool) {
	if flips {
		s.flipping += string(character)
	} else {
		s.others += string(character)
	}
}

// isEvenBefore writes the test that an even number of a host's characters flip the bit, up to the first of some others.
func (s characterSplit) isEvenBefore(ends string) string {
	if s.flipping == "" {
		return "true"
	}
	return fmt.Sprintf("request.host.matches('^(?i:[%[2]s]|[%[1]s][%[2]s]*[%[1]s])*(?:[%[3]s]|$)')", s.flipping, s.others, ends)
}
