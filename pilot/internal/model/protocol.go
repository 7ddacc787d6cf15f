package model

// Protocol is how a sidecar treats the connections to a port.
type Protocol uint8

// The protocols. A sidecar passes TLS on as it is, and reads only the server's name.
const (
	Sniffed Protocol = iota
	HTTP
	HTTP2
	TLS
	TCP
	// UDP is never captured.
	UDP
)

func (p Protocol) String() string {
	return [...]string{"sniffed", "HTTP", "HTTP/2", "TLS", "TCP", "UDP"}[p]
}

// IsHTTP reports whether every connection is known to carry requests.
func (p Protocol) IsHTTP() bool { return p == HTTP || p == HTTP2 }

// MayBeHTTP reports whether any connection may.
func (p Protocol) MayBeHTTP() bool { return p == Sniffed || p.IsHTTP() }

var declaredProtocols = map[string]Protocol{
	"HTTP": HTTP, "HTTP_PROXY": HTTP, "HTTP2": HTTP2, "GRPC": HTTP2, "GRPC-WEB": HTTP2, "HTTPS": TLS, "TLS": TLS,
	"TCP": TCP, "MONGO": TCP, "MYSQL": TCP, "REDIS": TCP, "UDP": UDP,
}

// neverSniffed holds the ports of SMTP, DNS, MySQL and MongoDB, as in Istio. Sniffing would wait for ever where the server speaks first.
var neverSniffed = map[uint16]bool{25: true, 53: true, 3306: true, 27017: true}

// Speaks returns the protocol that the port declares, if a sidecar knows it.
func (p Port) Speaks() Protocol {
	protocol, declared := declaredProtocols[p.Protocol]
	if !declared && neverSniffed[p.Number] {
		return TCP
	}
	return protocol
}
