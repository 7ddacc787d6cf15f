package jwks

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func setNamed(id string) string { return `{"keys":[{"kty":"oct","kid":"` + id + `","k":"c2VjcmV0"}]}` }

// bench is a Fetcher, the engine that it feeds, and a key server on loopback.
type bench struct {
	*Fetcher
	t       *testing.T
	url     string
	handler atomic.Pointer[http.HandlerFunc]

	setsMu sync.Mutex
	sets   ir.Edits
}

func newBench(t *testing.T, handler http.HandlerFunc) *bench {
	t.Parallel()
	b := &bench{t: t, sets: ir.Edits{}}
	b.serve(handler)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*b.handler.Load())(w, r) }))
	t.Cleanup(server.Close)
	b.url = server.URL
	b.Fetcher = NewFetcher(t.Context(), func(edits ir.Edits) {
		b.setsMu.Lock()
		defer b.setsMu.Unlock()
		for key, object := range edits {
			b.sets[key] = object
		}
	}, model.NewFindings(slog.New(slog.DiscardHandler)))
	const tick = 5 * time.Millisecond
	b.timing = timing{soonestRefresh: tick, latestRefresh: tick, firstRetry: tick, lastRetry: tick, startup: time.Minute}
	return b
}

func (b *bench) serve(handler http.HandlerFunc) { b.handler.Store(&handler) }

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func neverAnswer(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func policy(name string, providers ...ir.JWTProvider) *ir.RequestAuthentication {
	return &ir.RequestAuthentication{Source: &ir.Source{Ref: model.ObjectRef{Kind: "RequestAuthentication", Name: name}}, Providers: providers}
}

func (b *bench) keys() (all string) {
	b.setsMu.Lock()
	defer b.setsMu.Unlock()
	for _, object := range b.sets {
		if set, ok := object.(*ir.KeySet); ok {
			all += set.JWKS
		}
	}
	return all
}

// await waits for the keys, and for a Finding with some text or, given "", for none.
func (b *bench) await(keys, finding string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		findings := b.findings.List()
		if b.keys() == keys && (len(findings) == 0) == (finding == "") && strings.Contains(fmt.Sprint(findings), finding) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("got %q with %v, want %q with %q", b.keys(), findings, keys, finding)
		}
	}
}

func TestKeysFollowTheirServerAndOutlastItsFaults(t *testing.T) {
	b := newBench(t, answer(http.StatusServiceUnavailable, ""))
	b.ApplyConfig(ir.EditsOf(policy("a", ir.JWTProvider{JWKSURI: b.url})))
	b.await("", "spec.jwtRules[0].jwksUri: cannot fetch the key set: "+b.url+": status 503; sidecars refuse")
	for _, id := range []string{"first", "second"} {
		b.serve(answer(http.StatusOK, setNamed(id)))
		b.await(setNamed(id), "")
	}
	for finding, handler := range map[string]http.HandlerFunc{
		"status 404; sidecars keep the last keys": answer(http.StatusNotFound, setNamed("other")),
		"not a JSON object":                       answer(http.StatusOK, "<html>"),
		"longer than 256 KiB":                     answer(http.StatusOK, setNamed(strings.Repeat("x", maxDocument))),
		"too many redirects":                      http.RedirectHandler("/", http.StatusFound).ServeHTTP,
	} {
		b.serve(handler)
		b.await(setNamed("second"), finding)
	}
	b.serve(answer(http.StatusOK, `{"keys": []}`))
	b.await("", "no key for signatures; sidecars refuse")
}

func TestKeysLastAsLongAsARuleNeedsThem(t *testing.T) {
	b := newBench(t, answer(http.StatusOK, setNamed("a")))
	old, renamed := policy("old", ir.JWTProvider{JWKSURI: b.url}), policy("new", ir.JWTProvider{JWKSURI: b.url})
	b.ApplyConfig(ir.EditsOf(old))
	b.await(setNamed("a"), "")
	b.serve(answer(http.StatusBadGateway, ""))
	b.ApplyConfig(ir.Edits{old.Key(): nil, renamed.Key(): renamed})
	b.await(setNamed("a"), "RequestAuthentication new")
	b.ApplyConfig(ir.EditsOf(policy("new", ir.JWTProvider{JWKSURI: b.url, JWKS: setNamed("inline")})))
	b.await("", "")
}

func TestDiscovery(t *testing.T) {
	b := newBench(t, answer(http.StatusOK, `{"jwks_uri": "file:///keys"}`))
	b.ApplyConfig(ir.EditsOf(policy("a", ir.JWTProvider{Issuer: b.url + "/realm/"})))
	b.await("", "issuer: cannot fetch the key set: the OpenID configuration has no")
	pages := http.NewServeMux()
	pages.Handle("/realm/.well-known/openid-configuration", answer(http.StatusOK, `{"jwks_uri": "`+b.url+`/certs"}`))
	pages.Handle("/certs", answer(http.StatusOK, setNamed("a")))
	b.serve(pages.ServeHTTP)
	b.await(setNamed("a"), "")
}

func TestServingWaitsForTheFirstFetch(t *testing.T) {
	b := newBench(t, answer(http.StatusOK, setNamed("a")))
	b.ApplyConfig(ir.EditsOf(policy("a", ir.JWTProvider{JWKSURI: b.url})))
	b.AwaitFirstFetches()
	if got := b.keys(); got != setNamed("a") {
		t.Errorf("the keys are %q", got)
	}
}

func TestASilentServerHoldsNothingUp(t *testing.T) {
	b := newBench(t, neverAnswer)
	b.timing.startup = time.Millisecond
	b.ApplyConfig(ir.EditsOf(policy("a", ir.JWTProvider{JWKSURI: b.url + "/a", FetchTimeout: ir.Some(time.Hour)})))
	b.AwaitFirstFetches()
	b.await("", "")
	b.ApplyConfig(ir.EditsOf(policy("b", ir.JWTProvider{JWKSURI: b.url + "/b", FetchTimeout: ir.Some(20 * time.Millisecond)})))
	b.await("", "/b: no whole answer within 20ms")
}

// Nothing here is dialled.
func TestWhichAddressesAreForbidden(t *testing.T) {
	for host, want := range map[string]bool{
		"169.254.169.254": true, "::ffff:169.254.0.1": true, "fe80::1%eth0": true, "64:ff9b::169.254.169.254": true,
		"100.100.100.200": true, "fd00:ec2::254": true,
		"10.0.0.1": false, "127.0.0.1": false, "fd00::1": false, "keys.example.com": false,
	} {
		if got := checkHost(host, forbidden) != nil; got != want {
			t.Errorf("%s: forbidden is %v", host, got)
		}
	}
}

// The test's own server stands in for a forbidden one.
func TestAForbiddenAddressIsNotDialled(t *testing.T) {
	b := newBench(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	c := newClient([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")})
	for _, address := range []string{b.url, strings.Replace(b.url, "127.0.0.1", "localhost", 1)} {
		if _, err := c.get(t.Context(), address, time.Minute); !strings.Contains(fmt.Sprint(err), "is a link-local or metadata address") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestOneNamespacesSilentServersHoldUpNoOther(t *testing.T) {
	var waiting atomic.Int32
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			fmt.Fprint(w, setNamed("a"))
			return
		}
		waiting.Add(1)
		neverAnswer(w, r)
	})
	slow, other := policy("slow"), policy("other", ir.JWTProvider{JWKSURI: b.url + "/keys"})
	for i := range 2 * maxConcurrentFetches {
		slow.Providers = append(slow.Providers, ir.JWTProvider{JWKSURI: fmt.Sprint(b.url, "/", i), FetchTimeout: ir.Some(time.Minute)})
	}
	slow.Ref.Namespace, other.Ref.Namespace = "slow", "other"
	b.ApplyConfig(ir.EditsOf(slow))
	for waiting.Load() < maxFetchesOfNamespace {
		time.Sleep(time.Millisecond)
	}
	b.ApplyConfig(ir.EditsOf(other))
	b.await(setNamed("a"), "")
}
