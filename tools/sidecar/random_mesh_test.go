//go:build interop

package sidecar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// randomMesh writes objects from few hosts, ports and addresses, so that they collide in every way.
type randomMesh struct{ *rand.Rand }

type randomObject struct{ kind, name, spec string }

func (o randomObject) manifest() string {
	version := "networking.istio.io/v1"
	switch o.kind {
	case "Service":
		version = "v1"
	case "PeerAuthentication", "RequestAuthentication", "AuthorizationPolicy":
		version = "security.istio.io/v1"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}", version, o.kind, o.name, o.spec)
}

func (m randomMesh) objects() (objects []randomObject) {
	for _, kind := range []struct {
		name  string
		count int
		spec  func() string
	}{
		{"Service", 3, m.service}, {"ServiceEntry", 5, m.serviceEntry}, {"DestinationRule", 4, m.destinationRule}, {"VirtualService", 5, m.virtualService},
		{"Sidecar", 1, m.sidecar}, {"PeerAuthentication", 1, m.peerAuthentication}, {"RequestAuthentication", 1, m.requestAuthentication},
		{"AuthorizationPolicy", 2, m.authorizationPolicy},
	} {
		for i := range kind.count {
			objects = append(objects, randomObject{kind.name, string(rune('a' + i)), kind.spec()})
		}
	}
	return objects
}

func (m randomMesh) pick(options ...string) string { return options[m.IntN(len(options))] }

// subset returns from least to most of the options, each once.
func (m randomMesh) subset(least, most int, options ...string) (picked []string) {
	for _, i := range m.Perm(len(options))[:least+m.IntN(most-least+1)] {
		picked = append(picked, options[i])
	}
	return picked
}

func (m randomMesh) some(least, most int, options ...string) string {
	return join(m.subset(least, most, options...)...)
}

func (m randomMesh) list(most int, item func() string) string {
	items := make([]string, 1+m.IntN(most))
	for i := range items {
		items[i] = "{" + item() + "}"
	}
	return "[" + join(items...) + "]"
}

func join(fields ...string) string {
	return strings.Join(slices.DeleteFunc(fields, func(field string) bool { return field == "" }), ", ")
}

var (
	randomPorts   = []string{"80", "443", "8080", "3306", "15021", "15006"}
	outsideHosts  = []string{"x.test", "y.x.test", "X.test", "a.$NS", "a.$NS.svc.cluster.local", "w.b.$NS.svc.cluster.local"}
	wildcardHosts = []string{`"*.test"`, `"*.x.test"`, `"*-x.test"`, `"*.b.$NS.svc.cluster.local"`}
	randomBlocks  = []string{"192.0.2.1", "192.0.2.1/32", "192.0.2.0/24", "192.0.2.9/24", "0.0.0.0/0", "0.0.0.0", `"2001:db8::1"`, `"2001:db8::/64"`, "127.0.0.1"}
)

func (m randomMesh) port() string { return m.pick(randomPorts...) }

func (m randomMesh) ports(port func(number, protocol string) string) string {
	var ports []string
	for _, number := range m.subset(1, 3, randomPorts...) {
		ports = append(ports, "{"+port(number, m.pick("http", "http2", "grpc", "https", "tls", "tcp", "mysql", ""))+"}")
	}
	return "ports: [" + join(ports...) + "]"
}

func (m randomMesh) service() string {
	if m.IntN(5) == 0 {
		return "type: ExternalName, externalName: " + m.pick("a.$NS.svc.cluster.local", "b.$NS.svc.cluster.local", "x.test")
	}
	return join("selector: {app: "+m.pick("a", "a", "b")+"}", m.pick("", "", "clusterIP: None"), m.ports(func(number, protocol string) string {
		return join("name: "+protocol+strings.Repeat("-", min(len(protocol), 1))+"p"+number, "port: "+number, m.pick("", "targetPort: "+m.port()))
	}))
}

func (m randomMesh) serviceEntry() string {
	anyHosts, exactHosts := "hosts: ["+m.some(1, 3, slices.Concat(outsideHosts, wildcardHosts)...)+"]", "hosts: ["+m.some(1, 2, outsideHosts...)+"]"
	ports := m.ports(func(number, protocol string) string {
		return join("name: p"+number, "number: "+number, `protocol: "`+strings.ToUpper(protocol)+`"`, m.pick("", "targetPort: 9000"))
	})
	if m.IntN(8) == 0 {
		return `hosts: ["*.x.test"], resolution: DYNAMIC_DNS, exportTo: ["."], ports: [{name: h, number: 80, protocol: HTTP}, {name: t, number: 443, protocol: TLS}]`
	}
	return join(`exportTo: ["."]`, ports, "addresses: ["+m.some(0, 2, randomBlocks...)+"]", m.pick("", "location: MESH_INTERNAL"), m.pick(
		anyHosts+", resolution: NONE",
		anyHosts+", resolution: STATIC, endpoints: [{address: 192.0.2.7, locality: r/z, labels: {v: x, security.istio.io/tlsMode: istio}}, {address: '2001:db8::7', weight: 3}]",
		anyHosts+", resolution: STATIC, workloadSelector: {labels: {app: a}}",
		exactHosts+", resolution: DNS, endpoints: [{address: localhost, locality: r/z}, {address: 192.0.2.8}]",
		exactHosts+", resolution: DNS_ROUND_ROBIN, endpoints: [{address: localhost}]",
	))
}

func (m randomMesh) host() string {
	return m.pick(slices.Concat([]string{"a", "a", "b", "c", "nowhere.example"}, outsideHosts, wildcardHosts)...)
}

func (m randomMesh) destinationRule() string {
	return join(`exportTo: ["."], host: `+m.host(), "trafficPolicy: {"+m.trafficPolicy()+"}", m.pick("", "subsets: [{name: x, labels: {v: x}, trafficPolicy: {"+m.trafficPolicy()+"}}]"))
}

func (m randomMesh) pool() string {
	return "{" + m.some(1, 2,
		"tcp: {"+m.some(1, 3, "maxConnections: 1", "connectTimeout: 0.001s", "idleTimeout: 0s", "maxConnectionDuration: 87600h", "tcpKeepalive: {probes: 3, time: 1s}")+"}",
		"http: {"+m.some(1, 3, "http1MaxPendingRequests: 1", "maxRequestsPerConnection: 1", m.pick("h2UpgradePolicy: UPGRADE", "useClientProtocol: true"), "idleTimeout: 1s", "maxConcurrentStreams: 2147483647")+"}",
	) + "}"
}

func (m randomMesh) trafficPolicy() string {
	balancer := m.pick("simple: ROUND_ROBIN", "simple: RANDOM", "simple: PASSTHROUGH", "warmup: {duration: 10s, aggression: 2}", "consistentHash: {useSourceIp: true}",
		"consistentHash: {httpCookie: {name: c, ttl: 0s}, maglev: {tableSize: 13}}", "consistentHash: {httpHeaderName: h, ringHash: {minimumRingSize: 1}}",
		`localityLbSetting: {distribute: [{from: "*", to: {"r/*": 100}}]}`, "localityLbSetting: {failoverPriority: [v]}")
	tls := m.pick("mode: DISABLE", "mode: ISTIO_MUTUAL", "mode: SIMPLE", "mode: SIMPLE, insecureSkipVerify: true, sni: x.test", "mode: SIMPLE, caCertificates: /missing, subjectAltNames: [x.test]",
		"mode: SIMPLE, caCrl: /missing", "mode: MUTUAL, clientCertificate: /missing, privateKey: /missing", "mode: MUTUAL, credentialName: missing")
	return m.some(1, 4, "loadBalancer: {"+balancer+"}", "tls: {"+tls+"}", "connectionPool: "+m.pool(), "outlierDetection: {consecutive5xxErrors: 1, minHealthPercent: 100}",
		"proxyProtocol: {version: "+m.pick("V1", "V2")+"}", "retryBudget: {percent: 100, budgetInterval: "+m.pick("0.001s", "87600h")+"}", "tunnel: {protocol: "+m.pick("CONNECT", "POST")+", targetHost: x.test, targetPort: 443}",
		"portLevelSettings: [{port: {number: "+m.port()+"}, tls: {mode: ISTIO_MUTUAL}}]")
}

func (m randomMesh) destination() string {
	return "{" + join("host: "+m.host(), m.pick("", "", "subset: x"), m.pick("", "port: {number: "+m.port()+"}")) + "}"
}

func (m randomMesh) route() string {
	return "route: " + m.list(2, func() string { return "weight: " + m.pick("1", "50") + ", destination: " + m.destination() })
}

func (m randomMesh) virtualService() string {
	streamMatch := func() string {
		return m.some(1, 2, "port: "+m.port(), "destinationSubnets: ["+m.some(1, 2, randomBlocks...)+"]", "sourceLabels: {app: a}")
	}
	host := m.host()
	return join(`exportTo: ["."], hosts: [`+join(host, m.pick("", "192.0.2.1", "web.example"))+"]", m.some(1, 3,
		"http: "+m.list(3, m.httpRoute),
		"tcp: "+m.list(3, func() string { return "match: " + m.list(2, streamMatch) + ", " + m.route() }),
		"tls: "+m.list(3, func() string {
			return "match: " + m.list(2, func() string { return "sniHosts: [" + host + "], " + streamMatch() }) + ", " + m.route()
		}),
	))
}

func (m randomMesh) httpRoute() string {
	text := func() string {
		return "{" + m.pick("exact: /a", "prefix: /", `regex: "/[a-z]{1,200}"`, `regex: '\p{Greek}+'`) + "}"
	}
	match := func() string {
		return m.some(1, 3, "uri: "+text(), "headers: {h: "+text()+"}", "withoutHeaders: {w: "+text()+"}", "queryParams: {q: "+text()+"}", "authority: "+text(), "port: "+m.port(), "ignoreUriCase: true")
	}
	forward := join(m.route(), m.some(0, 4, "timeout: 0.001s", "retries: {attempts: 9, retryOn: '5xx,503', perTryTimeout: 1s}", "mirror: "+m.destination(),
		m.pick("rewrite: {uri: /b, authority: x.test}", `rewrite: {uriRegexRewrite: {match: "^/(.*)", rewrite: '/\1'}}`),
		"fault: {delay: {fixedDelay: 1s, percentage: {value: 0.1}}, abort: {grpcStatus: INTERNAL, percentage: {value: 100}}}",
		"corsPolicy: {allowOrigins: ["+text()+"], maxAge: 1h}", `headers: {request: {set: {a: "100%%", host: x.test}, remove: [b]}, response: {add: {c: "%HOSTNAME%"}}}`))
	return join(m.pick("", "match: "+m.list(2, match)),
		m.pick(forward, forward, forward, "redirect: {uri: /r, redirectCode: 308}", "directResponse: {status: 200, body: {string: "+strings.Repeat("b", 1+m.IntN(5000))+"}}"))
}

func (m randomMesh) sidecar() string {
	ingress := "ingress: [{" + join("port: {name: in, number: "+m.port()+", protocol: "+m.pick("HTTP", "GRPC", "TCP")+"}",
		"defaultEndpoint: '"+m.pick("127.0.0.1:8080", "0.0.0.0:8080", "[::1]:8080", "unix:///app.sock")+"'", m.pick("", "connectionPool: "+m.pool())) + "}]"
	own := "{" + join("port: {name: out, number: "+m.pick("443", "3306", "15021")+", protocol: TCP}", `hosts: ["./*"]`, m.pick("", "bind: 127.0.0.9", "bind: 0.0.0.0", "captureMode: NONE")) + "}"
	rest := `{hosts: ["./*.$NS.test", ` + m.some(1, 2, `"./*"`, `"./x.test"`, `"./a.$NS.svc.cluster.local"`) + "]}"
	return join("egress: ["+join(m.pick("", own), rest)+"]", m.some(0, 3, ingress, "inboundConnectionPool: "+m.pool(), "outboundTrafficPolicy: {mode: REGISTRY_ONLY}"))
}

func (m randomMesh) peerAuthentication() string {
	mode := func() string { return "{mode: " + m.pick("STRICT", "PERMISSIVE", "DISABLE", "UNSET") + "}" }
	return `selector: {matchLabels: {app: a}}, mtls: ` + mode() + `, portLevelMtls: {"` + m.port() + `": ` + mode() + "}"
}

func (m randomMesh) requestAuthentication() string {
	return "jwtRules: " + m.list(2, func() string {
		return join("issuer: "+m.pick("one", "two"), `jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "c2VjcmV0"}]}'`,
			m.some(0, 3, "audiences: [x]", "fromHeaders: [{name: t, prefix: 'T '}]", "fromCookies: [t]", "outputClaimToHeaders: [{header: c, claim: a.b}]", "forwardOriginalToken: true"))
	})
}

func (m randomMesh) authorizationPolicy() string {
	return join("action: "+m.pick("ALLOW", "DENY", "AUDIT"), "rules: "+m.list(3, func() string {
		return m.some(1, 3,
			"from: [{source: {"+m.some(1, 2, `principals: ["*/sa/a"]`, `notNamespaces: ["n*"]`, `requestPrincipals: ["one/*"]`, "ipBlocks: ["+m.pick(randomBlocks...)+"]", "remoteIpBlocks: [192.0.2.0/24]")+"}}]",
			"to: [{operation: {"+m.some(1, 2, `paths: ["/a/{*}/{**}"]`, `notPaths: ["*.b"]`, `hosts: ["*.test"]`, "methods: [GET]", `ports: ["`+m.port()+`"]`)+"}}]",
			"when: [{key: '"+m.pick("request.headers[h]", "request.auth.claims[a][b]", "connection.sni", "request.auth.audiences")+"', "+m.pick("values", "notValues")+`: ["*", "a*"]}]`)
	}))
}
