package jwks

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

const (
	// maxDocument is small, since the keys go into every HTTP filter chain of a sidecar.
	maxDocument = 256 << 10
	// extraRoots is where Istio's chart mounts more CAs for key servers.
	extraRoots = "/cacerts/extra.pem"
)

// forbidden holds the link-local ranges, and the clouds' metadata services outside them. Whoever can write a
// RequestAuthentication chooses the URL. Private addresses are allowed, since key servers run in clusters too.
var forbidden = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("64:ff9b::a9fe:0/112"), // The same through NAT64.
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("192.0.0.192/32"),     // Oracle
	netip.MustParsePrefix("fd00:ec2::/32"),      // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google
}

type forbiddenError struct{ ip netip.Addr }

func (e forbiddenError) Error() string { return e.ip.String() + " is a link-local or metadata address" }

// checkHost passes a name, whose addresses are checked as they are dialled.
func checkHost(host string, forbidden []netip.Prefix) error {
	ip, err := netip.ParseAddr(host)
	ip = ip.Unmap().WithZone("")
	if err == nil && slices.ContainsFunc(forbidden, func(block netip.Prefix) bool { return block.Contains(ip) }) {
		return forbiddenError{ip}
	}
	return nil
}

// client gets key sets. Its errors quote nothing of a response, which may be from a server that the policy's author cannot reach.
type client struct {
	http *http.Client
}

func newClient(forbidden []netip.Prefix) client {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		host, _, _ := net.SplitHostPort(address)
		return checkHost(host, forbidden)
	}}
	return client{&http.Client{Transport: &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots()}, DisableKeepAlives: true, MaxResponseHeaderBytes: maxDocument,
		Proxy: func(request *http.Request) (*url.URL, error) {
			// With a proxy, the dialer sees only that.
			if err := checkHost(request.URL.Hostname(), forbidden); err != nil {
				return nil, err
			}
			return http.ProxyFromEnvironment(request)
		},
	}}}
}

// roots returns nil for the system's alone.
func roots() *x509.CertPool {
	extra, err := os.ReadFile(extraRoots)
	if err != nil {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(extra)
	return pool
}

// document is a response's body, and for how long the server says that it holds, which may be 0.
type document struct {
	body   []byte
	maxAge time.Duration
}

// keySet takes at most timeout for each of its one or two requests.
func (c client) keySet(ctx context.Context, location ir.KeyLocation, timeout time.Duration) (document, error) {
	found, err := c.get(ctx, location.URL, timeout)
	if err != nil || !location.Discovery {
		return found, err
	}
	var configuration struct {
		URL string `json:"jwks_uri"`
	}
	if json.Unmarshal(found.body, &configuration) != nil || !ir.IsWebURL(configuration.URL) {
		return document{}, errors.New("the OpenID configuration has no http or https jwks_uri")
	}
	return c.get(ctx, configuration.URL, timeout)
}

var maxAgeDirective = regexp.MustCompile(`(?i)\bmax-age=(\d{1,9})`)

func (c client) get(ctx context.Context, address string, timeout time.Duration) (document, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return document{}, err
	}
	failure := func(cause string) error {
		if ctx.Err() != nil {
			cause = "no whole answer within " + timeout.String()
		}
		return fmt.Errorf("%.200s: %s", request.URL.Redacted(), cause)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return document{}, failure(describe(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return document{}, failure("status " + strconv.Itoa(response.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocument+1))
	if err != nil {
		return document{}, failure(describe(err))
	}
	if len(body) > maxDocument {
		return document{}, failure(fmt.Sprintf("the answer is longer than %d KiB", maxDocument>>10))
	}
	found := document{body: body}
	if directive := maxAgeDirective.FindStringSubmatch(response.Header.Get("Cache-Control")); directive != nil {
		seconds, _ := strconv.Atoi(directive[1])
		found.maxAge = time.Duration(seconds) * time.Second
	}
	return found, nil
}

// describe leaves out local ports, which would make a new Finding of each attempt, and the errors of net/http, which quote the server.
func describe(err error) string {
	if refusal, ok := errors.AsType[forbiddenError](err); ok {
		return refusal.Error()
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot resolve " + lookup.Name
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Error()
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err.Error()
	}
	return "no valid HTTP answer, or too many redirects"
}
