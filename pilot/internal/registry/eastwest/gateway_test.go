package eastwest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// fixture stands in for DNS, and records what the registry passes on.
type fixture struct {
	t        *testing.T
	registry *Registry

	mu     sync.Mutex
	answer string
	events []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.registry = New(t.Context(), Options{Shards: f, SetGateways: f.setGateways, Findings: model.NewFindings(slog.New(slog.DiscardHandler))})
	f.registry.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		time.Sleep(time.Second)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.answer == "" {
			return nil, &net.DNSError{IsNotFound: true}
		}
		return []netip.Addr{netip.MustParseAddr(f.answer)}, nil
	}
	return f
}

func (f *fixture) record(event string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, event)
}

func (f *fixture) UpdateShards(model.ShardUpdate) { f.record("shards") }

func (f *fixture) setGateways(gateways []model.NetworkGateway) {
	var texts []string
	for _, g := range gateways {
		if g.Address.IsValid() {
			g.Cluster += "=" + g.Address.String()
		}
		texts = append(texts, g.Cluster)
	}
	slices.Sort(texts)
	f.record(fmt.Sprint(texts))
}

func (f *fixture) update(cluster string, complete bool, shards map[model.ServiceKey]*model.Shard) {
	f.registry.UpdateShards(model.ShardUpdate{Key: model.ShardKey{Cluster: cluster}, Shards: shards, Complete: complete})
}

// answerWith changes DNS, and lets the fake clock run past a refresh.
func (f *fixture) answerWith(ip string) {
	f.mu.Lock()
	f.answer = ip
	f.mu.Unlock()
	time.Sleep(time.Minute)
}

// expect checks the findings, and the events since the last call.
func (f *fixture) expect(finding string, events ...string) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	findings := f.registry.options.Findings.List()
	if !slices.Equal(f.events, events) || (len(findings) > 0) != (finding != "") || !strings.Contains(fmt.Sprint(findings), finding) {
		f.t.Errorf("got %q and %v, want %q and %q", f.events, findings, events, finding)
	}
	f.events = nil
}

func gatewayAt(hosts ...string) map[model.ServiceKey]*model.Shard {
	role := model.GatewayRole{Network: "far", Port: 15443, Hosts: model.ListOf(hosts...)}
	return map[model.ServiceKey]*model.Shard{{Host: "gateway"}: {Service: &model.Service{Gateway: role}}}
}

func TestGatewaysComeBeforeShardsAndGoAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.update("a", true, gatewayAt())
		f.expect("no load-balancer address", "[a]", "shards")
		f.update("a", false, gatewayAt("192.0.2.1"))
		f.expect("", "[a=192.0.2.1:15443]", "shards")
		f.update("b", true, gatewayAt("2001:db8::1"))
		f.expect("", "[a=192.0.2.1:15443 b=[2001:db8::1]:15443]", "shards")
		f.update("a", false, map[model.ServiceKey]*model.Shard{{Host: "other"}: nil})
		f.expect("", "shards")
		f.update("a", true, nil)
		f.expect("", "shards", "[b=[2001:db8::1]:15443]")
		f.update("b", false, map[model.ServiceKey]*model.Shard{{Host: "gateway"}: {Service: &model.Service{}}})
		f.expect("", "shards", "[]")
	})
}

func TestNamesAreRefreshedAndKeepTheirLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.answerWith("::ffff:192.0.2.1")
		f.update("a", true, gatewayAt("lb.test"))
		f.expect("", "[a=192.0.2.1:15443]", "shards")
		f.answerWith("")
		f.expect("its last addresses stay in use")
		f.answerWith("192.0.2.2")
		f.expect("", "[a=192.0.2.2:15443]")

		f.update("a", false, gatewayAt("new.test"))
		f.expect("", "[a]", "shards")
		f.answerWith("")
		f.expect(`"new.test" does not resolve (no such host); clients cannot reach`)
		f.update("a", true, nil)
		f.answerWith("192.0.2.3")
		f.expect("", "shards", "[]")
	})
}
