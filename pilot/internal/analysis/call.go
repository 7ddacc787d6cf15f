package analysis

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// Call is what an explanation is about. Only Target is needed.
type Call struct {
	// Target is what a client dials, or a URL.
	Target string
	// Path may have a query. It replaces that of a URL.
	Path, Method string
	// Headers has names in lower case.
	Headers map[string]string
	// Gateway, unless empty, is the NAMESPACE/NAME of the only one to ask about a URL.
	Gateway string
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "tls": "443", "tcp": ""}

// url returns nil unless the target is one with a scheme that proxies serve.
func (c Call) url() *url.URL {
	u, err := url.Parse(c.Target)
	if err != nil || u.Host == "" {
		return nil
	}
	if _, known := defaultPorts[u.Scheme]; !known {
		return nil
	}
	return u
}

func portOfURL(u *url.URL) string { return cmp.Or(u.Port(), defaultPorts[u.Scheme]) }

const grpcContentType = "application/grpc"

// request is a call on its way.
type request struct {
	ir.Request
	// hasOwnTLS means that the application has encrypted the call, and isRaw that it is no HTTP. Either is opaque to a proxy.
	hasOwnTLS, isRaw bool
}

func (r request) isOpaque() bool { return r.hasOwnTLS || r.isRaw }

func (r request) isGRPC() bool {
	return !r.isOpaque() && strings.HasPrefix(r.Headers["content-type"], grpcContentType)
}

func (r request) String() string {
	switch {
	case r.hasOwnTLS:
		return "a connection with the application's own TLS"
	case r.isRaw:
		return "a TCP connection"
	case r.isGRPC():
		return "gRPC " + r.Path
	default:
		return r.Headers[":method"] + " " + r.Path
	}
}

// request returns the call as its application makes it. With asGRPC, it is a gRPC call unless it has another method than POST.
func (c Call) request(asGRPC bool) request {
	u := cmp.Or(c.url(), &url.URL{Scheme: "http", Host: c.Target})
	path, query, _ := strings.Cut(cmp.Or(c.Path, u.RequestURI()), "?")
	r := request{
		Request: ir.Request{
			Path: path, Query: map[string]string{},
			Headers: map[string]string{":method": cmp.Or(c.Method, "GET"), ":scheme": u.Scheme, ir.AuthorityHeader: cmp.Or(c.Headers["host"], u.Host)},
		},
		hasOwnTLS: u.Scheme == "https" || u.Scheme == "tls", isRaw: u.Scheme == "tcp" || u.Scheme == "tls",
	}
	if asGRPC && cmp.Or(c.Method, "POST") == "POST" {
		r.Headers["content-type"] = grpcContentType
	}
	maps.Copy(r.Headers, c.Headers)
	delete(r.Headers, "host")
	if r.isGRPC() && c.Method == "" {
		r.Headers[":method"] = "POST"
	}
	parameters, _ := url.ParseQuery(query) // Envoy too goes by what it can read.
	for name, values := range parameters {
		r.Query[name] = values[0]
	}
	return r
}

var slashes = regexp.MustCompile(`//+`)

// normalized returns the request as an Envoy's routes and policies see it.
func (r request) normalized(how ir.PathNormalization) request {
	if how == ir.RawPaths {
		return r
	}
	if how == ir.DecodeSlashes {
		r.Path = strings.NewReplacer("%2f", "/", "%2F", "/", "%5c", "/", "%5C", "/").Replace(r.Path)
	}
	r.Path = strings.NewReplacer(`\`, "/", "%2e", ".", "%2E", ".").Replace(r.Path)
	r.Path = (&url.URL{Path: "/"}).ResolveReference(&url.URL{Path: r.Path}).Path
	if how != ir.ResolveDots {
		r.Path = slashes.ReplaceAllString(r.Path, "/")
	}
	return r
}

var backReference = regexp.MustCompile(`\\(\d)`)

// rewritten returns the request as a route passes it on.
func (r request) rewritten(matched ir.TextMatch, rewrite ir.Rewrite) request {
	r.Headers = maps.Clone(r.Headers)
	r.Headers[ir.AuthorityHeader] = cmp.Or(rewrite.Authority, r.Headers[ir.AuthorityHeader])
	switch substitution := rewrite.PathRegex.Get(); {
	case rewrite.PathRegex.IsSet():
		if pattern, err := regexp.Compile(substitution.Pattern); err == nil {
			r.Path = pattern.ReplaceAllString(r.Path, backReference.ReplaceAllString(strings.ReplaceAll(substitution.Replacement, "$", "$$"), "$${$1}"))
		}
	case rewrite.PathPrefix == "":
	case matched.Kind == ir.Regex:
		r.Path = rewrite.PathPrefix
	default:
		r.Path = rewrite.PathPrefix + r.Path[min(len(cmp.Or(matched.Value, "/")), len(r.Path)):]
	}
	return r
}

func (r request) withHeaders(edits ir.HeaderOperations) request {
	r.Headers = maps.Clone(r.Headers)
	for name := range edits.Remove.All() {
		delete(r.Headers, strings.ToLower(name))
	}
	for header := range edits.Set.All() {
		name := strings.ToLower(header.Name)
		if name == "host" {
			name = ir.AuthorityHeader
		}
		r.Headers[name] = header.Value
	}
	for header := range edits.Add.All() {
		name := strings.ToLower(header.Name)
		r.Headers[name] = strings.TrimPrefix(r.Headers[name]+","+header.Value, ",")
	}
	return r
}
