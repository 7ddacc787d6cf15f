package xds

import (
	"cmp"
	"net"
	"strconv"
	"strings"
)

// ClusterName is "outbound|PORT|SUBSET|HOST", which names clusters, their
// endpoints and, with no subset, route configurations. Some add "|MEMBER".
type ClusterName struct {
	Host string
	Port uint16
	// Crossing, if set, makes it a cluster of an east-west gateway, whose name is a prefix and the SNI.
	Crossing Crossing
	Subset   string
	// Member is mostly empty. In a cluster's name it picks a part of an aggregate cluster, as
	// "a.example.com:80" does; see aggregate.go. In a route configuration's name it is the
	// authority that the client dialled, as "echo:80" is, where a route matches on that.
	Member string
}

// Crossing is a kind of caller from another network.
type Crossing uint8

// The callers. Any that is not a sidecar counts as proxyless.
const (
	FromSidecar Crossing = iota + 1
	FromProxyless
)

// Prefix starts the names of the clusters for such callers.
func (c Crossing) Prefix() string {
	return [...]string{FromSidecar: "sidecar_", FromProxyless: "proxyless_"}[c]
}

// Invalid is a cluster that never exists, so that Envoy answers its share of requests with status 500.
var Invalid = ClusterName{Host: "InvalidBackend"}

// BlackHole is a cluster that always exists and has no endpoint. Routes name it
// in place of a missing one, which a gRPC client would wait 15 seconds for.
var BlackHole = ClusterName{Host: "BlackHoleCluster"}

// A sidecar passes what no service stands for on to the address that was dialled, through these.
var (
	Passthrough        = ClusterName{Host: "PassthroughCluster"}
	InboundPassthrough = ClusterName{Host: "InboundPassthroughCluster"}
)

// Inbound names the cluster of a port of a sidecar's own application: "inbound|PORT||".
func Inbound(port uint16) ClusterName { return ClusterName{Port: port} }

// IsOutbound reports whether the name is that of a service's port.
func (n ClusterName) IsOutbound() bool { return n.Host != "" && n.Port != 0 }

// ParseClusterName accepts only what String writes, so that a resource has one name.
func ParseClusterName(text string) (ClusterName, bool) {
	if name := (ClusterName{Host: text}); name == BlackHole || name == Passthrough || name == InboundPassthrough {
		return name, true
	}
	if rest, inbound := strings.CutPrefix(text, "inbound|"); inbound {
		portText, whole := strings.CutSuffix(rest, "||")
		port, validPort := ParsePort(portText)
		if !whole || !validPort {
			return ClusterName{}, false
		}
		return Inbound(port), true
	}
	for _, crossing := range [...]Crossing{FromSidecar, FromProxyless} {
		if sni, crosses := strings.CutPrefix(text, crossing.Prefix()); crosses {
			if !strings.HasPrefix(sni, "outbound_.") {
				return ClusterName{}, false
			}
			name, ok := ParseClusterName(strings.Replace(sni, "_.", "|", 3))
			name.Crossing = crossing
			return name, ok && name.String() == text
		}
	}
	rest, outbound := strings.CutPrefix(text, "outbound|")
	portText, rest, _ := strings.Cut(rest, "|")
	subset, rest, _ := strings.Cut(rest, "|")
	host, member, hasMember := strings.Cut(rest, "|")
	port, validPort := ParsePort(portText)
	if !outbound || !validPort || !isHost(strings.TrimPrefix(host, "*")) || hasMember && member == "" {
		return ClusterName{}, false
	}
	return ClusterName{Host: host, Port: port, Subset: subset, Member: member}, true
}

func (n ClusterName) String() string {
	if n.Host == "" {
		return "inbound|" + strconv.Itoa(int(n.Port)) + "||"
	}
	if n == BlackHole || n == Passthrough || n == InboundPassthrough || n == Invalid {
		return n.Host
	}
	if n.Crossing != 0 {
		return n.Crossing.Prefix() + n.SNI()
	}
	name := "outbound|" + strconv.Itoa(int(n.Port)) + "|" + n.Subset + "|" + n.Host
	if n.Member != "" {
		name += "|" + n.Member
	}
	return name
}

// Whole returns the name of the cluster that this is a part or an ordering of.
func (n ClusterName) Whole() ClusterName {
	n.Member = ""
	return n
}

// HostPort writes a host and port as a client dials them.
func HostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// SplitTarget reads "host:port" or "host". The port is 0 if there is none.
func SplitTarget(target string) (host string, port uint16, ok bool) {
	host, portText, hasPort := strings.Cut(target, ":")
	if hasPort {
		port, ok = ParsePort(portText)
		if !ok {
			return "", 0, false
		}
	}
	return strings.ToLower(host), port, isHost(host)
}

// isHost keeps what a client made up out of routes, where a "*" would make it reject them.
func isHost(host string) bool {
	return strings.Trim(host, ".") != "" && !strings.ContainsFunc(host, func(c rune) bool { return c <= ' ' || c == '*' || c == '|' })
}

// ParsePort accepts a port from 1 to 65535, written in one way only.
func ParsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && text[0] != '0'
}

// Authority returns that of the calls which use a route configuration.
func (n ClusterName) Authority() string { return cmp.Or(n.Member, HostPort(n.Host, n.Port)) }

// maxSNIBytes is the most that clients accept.
const maxSNIBytes = 255

// SNI returns the server name by which a gateway knows the cluster, or "" if it would be too long.
func (n ClusterName) SNI() string {
	if name := "outbound_." + strconv.Itoa(int(n.Port)) + "_." + n.Subset + "_." + n.Host; len(name) <= maxSNIBytes {
		return name
	}
	return ""
}
