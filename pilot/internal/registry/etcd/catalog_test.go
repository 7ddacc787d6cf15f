package etcd

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestPortLingersEmptyAndThenGoes(t *testing.T) {
	f, e, start := newFixture(), entry{native, echoKey}, time.Now()
	expect := func(after time.Duration, want string) {
		t.Helper()
		if got := f.state(start.Add(after)); got != want {
			t.Errorf("after %v: got %q, want %q", after, got, want)
		}
	}
	for _, at := range []time.Duration{0, linger - 1} {
		f.put(e, []byte("10.0.0.1:80"))
		expect(at, "echo.shop.svc.cluster.local:7070 10.0.0.1#80")
		f.remove(e)
		expect(at, "echo.shop.svc.cluster.local:7070")
	}
	expect(2*linger-2, "echo.shop.svc.cluster.local:7070")
	expect(2*linger, "")
	if left := len(f.services) + len(f.lingering); left != 0 {
		t.Errorf("%d records are left", left)
	}
}

func TestAnyHistoryEndsLikeAListing(t *testing.T) {
	legacy := source{"legacy/", target{model.ClusterLocalKey("s0", "shop", "cluster.local"), 1}}
	values := []string{"10.0.0.1:80", "10.0.0.2:80", "junk", `{"Addr":"10.0.0.3:80","Metadata":{"weight":true}}`}
	for seed := range uint64(50) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Now()
		f, keys := newFixture(legacy), map[entry][]byte{}
		f.publish(now)
		for range 60 {
			e := entry{native, fmt.Sprintf("%sshop/s%d/%d/%d", registrations, random.IntN(2), random.IntN(3), random.IntN(2))}
			if random.IntN(5) == 0 {
				e = entry{legacy, fmt.Sprint("legacy/", random.IntN(2))}
			}
			switch random.IntN(5) {
			case 0:
				delete(keys, e)
				f.replace(keys)
				f.publish(now)
				continue
			case 1, 2:
				delete(keys, e)
				f.remove(e)
			default:
				keys[e] = []byte(values[random.IntN(len(values))])
				f.put(e, keys[e])
			}
			f.last = 0
			if f.publish(now); f.last > 1 {
				t.Fatalf("seed %d: one key rebuilt %d services", seed, f.last)
			}
		}
		fresh := newFixture(legacy)
		fresh.replace(keys)
		if got, want := f.state(now.Add(linger)), fresh.state(now); got != want {
			t.Fatalf("seed %d: got\n%s\nwant\n%s", seed, got, want)
		}
	}
}
