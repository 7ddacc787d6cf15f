package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
)

const (
	patience      = 30 * time.Second
	callsPerRound = 30
)

var steps = []struct {
	story    string
	backends []string
}{
	{"Start with one backend", []string{"a"}},
	{"Scale up to three", []string{"a", "b", "c"}},
	{"Take a out of service", []string{"b", "c"}},
	{"Replace the rest", []string{"d", "e"}},
}

// tour takes one channel through the steps. Any failed call ends it. It leaves
// the client's bootstrap in bootstrapFile.
func tour(ctx context.Context, m *mesh, p *pilotd, bootstrapFile string) error {
	config, err := bootstrap.New(bootstrap.Options{ServerURI: p.grpcAddr, Name: "demo", Namespace: "shop"})
	if err != nil {
		return err
	}
	conn, err := echo.Dial(target, config)
	if err != nil {
		return err
	}
	defer conn.Close()

	fmt.Printf("A stock gRPC client calls xds:///%s while backends register and leave:\n\n", target)
	for _, step := range steps {
		if err := m.publish(ctx, step.backends); err != nil {
			return err
		}
		answers, err := follow(ctx, conn, step.backends)
		if err != nil {
			return fmt.Errorf("%s: %w", step.story, err)
		}
		fmt.Printf("  %-24s %s\n", step.story, answers)
	}
	fmt.Println("\nNo call failed.")
	return config.WriteFile(bootstrapFile)
}

// follow calls until a whole round is answered by exactly the given backends. It returns
// the round after that one, in which a backend may have joined late and so got few calls.
func follow(ctx context.Context, conn *grpc.ClientConn, backends []string) (tally, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		answers, err := round(ctx, conn)
		if err != nil {
			return nil, err
		}
		if slices.Equal(answers.names(), backends) {
			return round(ctx, conn)
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("after %v, calls should go to %v, but: %s", patience, backends, answers)
		}
	}
}

// call dials as any application does, with the bootstrap that gRPC finds by itself.
func call(ctx context.Context, target string) error {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	answers, err := round(ctx, conn)
	if err == nil {
		fmt.Println(answers)
	}
	return err
}

func round(ctx context.Context, conn *grpc.ClientConn) (tally, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answers := tally{}
	for range callsPerRound {
		name, err := echo.Call(ctx, conn)
		if err != nil {
			return nil, fmt.Errorf("a call failed: %w", err)
		}
		answers[name]++
	}
	return answers, nil
}

// tally counts calls by the backend that answered.
type tally map[string]int

func (t tally) names() []string { return slices.Sorted(maps.Keys(t)) }

func (t tally) String() string {
	var parts []string
	for _, name := range t.names() {
		parts = append(parts, fmt.Sprintf("%d by %s", t[name], name))
	}
	return fmt.Sprintf("%d calls answered: %s", callsPerRound, strings.Join(parts, ", "))
}
