package agent

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/bootstrap"
)

func TestWhichServerIsChosen(t *testing.T) {
	down, refuses := status.Error(codes.Unavailable, "down"), status.Error(codes.PermissionDenied, "no")
	workload := Workload{Options: bootstrap.Options{ServerURI: "a", FallbackServerURIs: []string{"b", "c"}}}
	f := newFailover(workload, Security{}, nil, slog.New(slog.DiscardHandler))
	for _, step := range []struct {
		name          string
		answers       map[string]error
		doubted, none bool
		asked, chosen string
	}{
		{name: "a refusal is an answer", answers: map[string]error{"a": refuses}, doubted: true, asked: "a", chosen: "a"},
		{name: "two are down", answers: map[string]error{"a": down, "b": down}, doubted: true, asked: "abc", chosen: "c"},
		{name: "the one in use is left in peace", answers: map[string]error{"a": down, "b": down}, asked: "ab", chosen: "c"},
		{name: "all are down", answers: map[string]error{"a": down, "b": down, "c": down}, doubted: true, none: true, asked: "abc", chosen: "c"},
		{name: "the second is back", answers: map[string]error{"a": down}, asked: "ab", chosen: "b"},
		{name: "the first is back", asked: "a", chosen: "a"},
	} {
		asked, before := "", f.current.Load()
		f.ask = func(_ context.Context, addr string) error {
			asked += addr
			return step.answers[addr]
		}
		err := f.choose(t.Context(), step.doubted)
		if got := f.current.Load().addr; got != step.chosen || asked != step.asked || (err != nil) != step.none {
			t.Errorf("%s: asked %q and chose %q, with %v", step.name, asked, got, err)
		}
		if ended := before.lasts.Err() != nil; ended != (before.addr != step.chosen) {
			t.Errorf("%s: streams to %s ended: %t", step.name, before.addr, ended)
		}
	}
}

func TestCertificatesComeFromTheFirstCAThatAnswers(t *testing.T) {
	ca := newFakeCA(t)
	rotator := ca.start()
	working := rotator.security.CAAddr
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()

	rotator.security.CAAddr, rotator.security.caFallbacks = silent.Addr().String(), []string{working}
	_, err = rotator.request(t.Context())
	must(t, err)

	rotator.security.CAAddr, rotator.security.caFallbacks = working, []string{silent.Addr().String()}
	_, err = rotator.ask(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer bad"), nil)
	if !isRefusal(err) || strings.Contains(err.Error(), "then at") {
		t.Errorf("a refusal must stand, but got %v", err)
	}
}

func TestAFallbackServerIsNoSeparateCA(t *testing.T) {
	workload := Workload{Options: bootstrap.Options{ServerURI: "a:1", FallbackServerURIs: []string{"b:1"}}}
	for ca, want := range map[string]string{"a:1": "b:1", "ca:1": ""} {
		if got := strings.Join(caFallbacks(Options{Workload: workload, Security: Security{CAAddr: ca}}), ","); got != want {
			t.Errorf("with the CA %s: got %q, want %q", ca, got, want)
		}
	}
}
