package ir

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ConnectionPool limits a client's connections to a cluster, and its requests. A limit of zero is none.
type ConnectionPool struct {
	TCP  TCPPool
	HTTP HTTPPool
}

// TCPPool is the part of a ConnectionPool that holds for any protocol.
type TCPPool struct {
	MaxConnections                                     uint32
	ConnectTimeout, MaxConnectionDuration, IdleTimeout Optional[time.Duration]
	Keepalive                                          Optional[TCPKeepalive]
}

// TCPKeepalive leaves what is zero to the operating system.
type TCPKeepalive struct {
	Probes         uint32
	Time, Interval time.Duration
}

// HTTPPool is the part of a ConnectionPool that holds for HTTP and gRPC.
type HTTPPool struct {
	MaxRequests, MaxPendingRequests, MaxRetries    uint32
	MaxRequestsPerConnection, MaxConcurrentStreams uint32
	IdleTimeout                                    Optional[time.Duration]
	UpgradeToHTTP2                                 Optional[bool]
	UseClientProtocol                              bool
	Keepalive                                      Optional[HTTP2Keepalive]
}

// HTTP2Keepalive sends pings.
type HTTP2Keepalive struct {
	Interval, Timeout Optional[time.Duration]
}

// OutlierDetection ejects endpoints that fail. A count of zero turns its check off.
type OutlierDetection struct {
	// ServerErrors is 5 if unset. It and the next two count errors in a row.
	ServerErrors                       Optional[uint32]
	GatewayErrors, LocalOriginFailures uint32
	FailurePercent                     uint32
	SplitLocalOriginErrors             bool
	// ErrorStatuses, unless empty, are the HTTP statuses that count as errors.
	ErrorStatuses                        model.List[uint32]
	Interval, BaseEjectionTime           Optional[time.Duration]
	MaxEjectionPercent, MinHealthPercent uint32
}

// ClientTLS is how a client secures its connections.
type ClientTLS struct {
	Mode TLSMode
	SNI  string
	// SubjectAltNames, unless empty, are the only names accepted.
	SubjectAltNames model.List[string]
	SkipVerify      bool
	// These name secrets or certificate providers, which come before files.
	Credential, CACredential string
	// Roots, in PEM, come before both.
	Roots string
	// These are paths on the client.
	CertificateFile, KeyFile, CAFile, CRLFile string
}

// NamesSecret reports whether the settings need a certificate or roots that are kept under a name.
func (t ClientTLS) NamesSecret() bool {
	return (t.Mode == SimpleTLS || t.Mode == MutualTLS) && t.Credential+t.CACredential != ""
}

// TLSMode says which certificates a connection has.
type TLSMode string

// The modes. MeshTLS is mutual, with the mesh's own certificates.
const (
	Plaintext TLSMode = ""
	SimpleTLS TLSMode = "SIMPLE"
	MutualTLS TLSMode = "MUTUAL"
	MeshTLS   TLSMode = "ISTIO_MUTUAL"
)

// Tunnel carries connections through the endpoints, to a target beyond them.
type Tunnel struct {
	Protocol, TargetHost string
	TargetPort           uint32
}

// RetryBudget limits retries to a share of the requests in flight.
type RetryBudget struct {
	Percent        Optional[float64]
	MinConcurrency uint32
	Interval       Optional[time.Duration]
}
