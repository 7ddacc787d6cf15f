package gen

import (
	"cmp"
	"unsafe"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/grpc"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/sidecar"
)

func routeTable(v resolve.RouteConfig) *routev3.RouteConfiguration {
	table := emptyTable(v)
	host := table.GetVirtualHosts()[0]
	for _, rule := range common.Rules(v) {
		host.Routes = append(host.Routes, route(rule, v.Name.Port, v.Proxyless))
	}
	return table
}

func route(rule resolve.RouteRule, port uint16, proxyless bool) *routev3.Route {
	if proxyless {
		return grpc.Route(rule)
	}
	return envoy.Route(rule, port)
}

// emptyTable is a route configuration with one virtual host, which lacks its routes.
func emptyTable(v resolve.RouteConfig) *routev3.RouteConfiguration {
	if v.Proxyless {
		return common.RouteTable(v.Name)
	}
	return envoy.RouteTable(v)
}

// appendRoutes gives the bytes of routeTable. Protobuf writes a message's unknown fields last, and so are its routes.
func appendRoutes(buffer []byte, v resolve.RouteConfig) ([]byte, error) {
	rules := common.Rules(v)
	if len(rules) < manyRules {
		return deterministic.MarshalAppend(buffer, routeTable(v))
	}
	var routes []byte
	for _, rule := range rules {
		fragment, err := fragments.get(fragmentKey{rule: rule, port: v.Name.Port, proxyless: v.Proxyless})
		if err != nil {
			return nil, err
		}
		routes = append(routes, fragment.Bytes...)
	}
	table := emptyTable(v)
	table.GetVirtualHosts()[0].ProtoReflect().SetUnknown(routes)
	return deterministic.MarshalAppend(buffer, table)
}

func outboundTable(v resolve.OutboundRoutes) *routev3.RouteConfiguration {
	table := sidecar.OutboundTable(v)
	for group := range v.Groups.All() {
		table.VirtualHosts = append(table.VirtualHosts, sidecar.VirtualHosts(group)...)
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal([]byte(group.Encoded.Get().Bytes), table); err != nil {
			panic(err) // Encoded has made them from this type.
		}
	}
	return table
}

// BuildTable is Build for the table of a sidecar or a gateway. The fragments follow what it appends, and most are the same in other tables.
func BuildTable(buffer []byte, v resolve.OutboundRoutes) (head []byte, groups []xds.Fragment, err error) {
	head, err = deterministic.MarshalAppend(buffer, sidecar.OutboundTable(v))
	for group := range v.Groups.All() {
		fragment, groupErr := fragmentOf(group)
		groups, err = append(groups, fragment), cmp.Or(err, groupErr)
	}
	return head, groups, err
}

// Encoded returns a group that gives the same bytes, and holds little else. One that cannot be encoded stays as it is, to fail when it is built.
func Encoded(group resolve.HostGroup) (encoded resolve.HostGroup) {
	defer func() {
		if recover() != nil {
			encoded = group
		}
	}()
	if group.Empty() {
		return group
	}
	fragment, err := fragmentKey{hosts: group}.encode()
	if err != nil {
		return group
	}
	return group.EncodedAs(string(fragment.Bytes), fragment.Hash)
}

func fragmentOf(group resolve.HostGroup) (xds.Fragment, error) {
	if !group.Encoded.IsSet() {
		return fragments.get(fragmentKey{hosts: group})
	}
	encoded := group.Encoded.Get()
	bytes := unsafe.Slice(unsafe.StringData(encoded.Bytes), len(encoded.Bytes)) //nolint:gosec // A fragment never changes, and a copy would double a table's memory.
	return xds.Fragment{Bytes: bytes, Hash: encoded.Hash}, nil
}

// appendOutboundRoutes gives bytes that decode to outboundTable.
func appendOutboundRoutes(buffer []byte, v resolve.OutboundRoutes) ([]byte, error) {
	buffer, groups, err := BuildTable(buffer, v)
	for _, group := range groups {
		buffer = append(buffer, group.Bytes...)
	}
	return buffer, err
}
