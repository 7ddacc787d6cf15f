package ca

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
	securityv1 "istio.io/api/security/v1alpha1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func authorityIn(dir string) *Authority {
	log := slog.New(slog.DiscardHandler)
	return New(Options{
		Store: Store{Dir: dir}, TrustDomain: func() string { return "cluster.local" },
		Findings: model.NewFindings(log), Log: log, Metrics: prometheus.NewRegistry(),
	})
}

func TestBrokenMaterialIsNamed(t *testing.T) {
	good, other := must(newRoot("a")), must(newRoot("b"))
	damaged := bytes.Replace(other["ca-cert.pem"], []byte("MII"), []byte("!!!"), 1)
	for want, change := range map[string]keyCertBundle{
		"ca-cert.pem is missing":               {"ca-cert.pem": nil},
		"ca-key.pem is missing":                {"ca-key.pem": nil},
		"is not the key of ca-cert.pem":        {"ca-key.pem": other["ca-key.pem"]},
		"no valid path to root-cert.pem":       {"root-cert.pem": other["ca-cert.pem"]},
		"root-cert.pem: it has a damaged cert": {"root-cert.pem": slices.Concat(good["ca-cert.pem"], damaged)},
	} {
		stored := maps.Clone(good)
		maps.Copy(stored, change)
		if _, err := stored.signer(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAKeyInTheBundleIsNotPublished(t *testing.T) {
	stored := must(newRoot("a"))
	stored["root-cert.pem"] = slices.Concat(stored["ca-cert.pem"], stored["ca-key.pem"])
	if roots := must(stored.signer()).RootsPEM(); !bytes.Equal(roots, stored["ca-cert.pem"]) {
		t.Error("the roots hold more than the certificate")
	}
}

func TestReplicasShareAFolder(t *testing.T) {
	dir := t.TempDir()
	replicas := []*Authority{authorityIn(dir), authorityIn(dir), authorityIn(dir), authorityIn(dir)}
	var starting sync.WaitGroup
	for _, a := range replicas {
		starting.Go(func() { a.load(t.Context()) })
	}
	starting.Wait()
	for _, a := range replicas {
		if a.Check(t.Context()) != nil {
			a.load(t.Context()) // It looked while the winner was writing.
		}
		if !must(a.Signer()).equal(must(replicas[0].Signer())) {
			t.Fatal("two replicas have different roots")
		}
	}
}

func csrOf(key crypto.Signer, damage byte) string {
	der := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key))
	der[len(der)-1] ^= damage
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
}

func TestRequests(t *testing.T) {
	a := authorityIn(t.TempDir())
	a.load(t.Context())
	s, web := newService(a), authn.Identity{Namespace: "shop", ServiceAccount: "web"}
	ctx := authn.WithCaller(t.Context(), authn.Caller{Identity: web})
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	csr := csrOf(key, 0)
	type request = securityv1.IstioCertificateRequest
	naming := func(field string) *structpb.Struct { return must(structpb.NewStruct(map[string]any{field: "x"})) }

	for want, refused := range map[string]*request{
		"not PEM":              {Csr: "text"},
		"longer than":          {Csr: csr + strings.Repeat("\n", maxCSRBytes)},
		"signature is wrong":   {Csr: csrOf(key, 1)},
		"not 1024":             {Csr: csrOf(must(rsa.GenerateKey(rand.Reader, 1024)), 0)},
		"not 224":              {Csr: csrOf(must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)), 0)},
		"90 days":              {Csr: csr, ValidityDuration: math.MaxInt64},
		"ImpersonatedIdentity": {Csr: csr, Metadata: naming("ImpersonatedIdentity")},
		"CertSigner":           {Csr: csr, Metadata: naming("CertSigner")},
	} {
		if _, err := s.CreateCertificate(ctx, refused); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for seconds, ttl := range map[int64]time.Duration{0: DefaultTTL, -1: DefaultTTL, 3: 3 * time.Second, 90 * 86400: MaxTTL} {
		before := time.Now().Truncate(time.Second)
		chain := must(s.CreateCertificate(ctx, &request{Csr: csr, ValidityDuration: seconds})).GetCertChain()
		leaf := must(certutil.ParseCertsPEM([]byte(chain[0])))[0]
		if from := leaf.NotAfter.Add(-ttl); from.Before(before) || from.After(time.Now()) || leaf.IsCA || len(chain) != 2 {
			t.Errorf("asked for %d s, got a chain of %d that ends at %s", seconds, len(chain), leaf.NotAfter)
		}
	}

	if _, err := s.CreateCertificate(t.Context(), &request{Csr: csr}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("with no caller: %v", err)
	}
	s.rates.Add(web, rate.NewLimiter(0, 0))
	if _, err := s.CreateCertificate(ctx, &request{Csr: csr}); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("past the rate: %v", err)
	}
	db := authn.WithCaller(t.Context(), authn.Caller{Identity: authn.Identity{Namespace: "shop", ServiceAccount: "db"}})
	if _, err := s.CreateCertificate(db, &request{Csr: csr}); err != nil {
		t.Errorf("another identity: %v", err)
	}
}

func TestServingCertificateIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := authorityIn(t.TempDir())
		a.load(t.Context())
		get := a.ServingCertificate([]string{"localhost", "127.0.0.1"})
		for range 8 {
			leaf := must(x509.ParseCertificate(must(get(nil)).Certificate[0]))
			if _, err := leaf.Verify(x509.VerifyOptions{Roots: must(a.Roots()), DNSName: "127.0.0.1"}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(7 * time.Hour)
		}
	})
}
