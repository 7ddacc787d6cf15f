package etcd

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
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

func TestALostEndpointStaysForOneLease(t *testing.T) {
	const leased, long, endless = 1, 2, 3
	for name, test := range map[string]struct {
		missing fate
		lease   int64
		want    time.Duration
	}{
		"deleted":              {deleted, leased, 0},
		"compacted, no lease":  {untold, 0, 0},
		"compacted":            {untold, long, time.Minute},
		"lost, no lease":       {lost, 0, minGrace},
		"lost, unknown length": {lost, leased, minGrace},
		"lost":                 {lost, long, time.Minute},
		"lost, a day's lease":  {lost, endless, maxGrace},
	} {
		f, e, start := newFixture(), entry{native, echoKey}, time.Now()
		f.catalog.put(e, recordOf(e, []byte("10.0.0.1:80"), test.lease))
		if length, known := map[int64]time.Duration{long: time.Minute, endless: 24 * time.Hour}[test.lease]; known {
			f.leases.byID[test.lease].length = length
		}
		f.catalog.replace(nil, test.missing, start)
		// Another member's listing does not end the grace.
		f.catalog.replace(nil, deleted, start)
		if got := f.state(start.Add(test.want - time.Second)); test.want > 0 && (!strings.Contains(got, "10.0.0.1") || !strings.Contains(got, "wipe")) {
			t.Errorf("%s: in the grace, got %q", name, got)
		}
		if got := f.state(start.Add(test.want)); strings.Contains(got, "10.0.0.1") || strings.Contains(got, "wipe") || len(f.leases.byID) > 0 {
			t.Errorf("%s: after the grace, got %q and %d leases", name, got, len(f.leases.byID))
		}
	}
}

func TestEverNewFaultsAreLoggedAtAPace(t *testing.T) {
	var log strings.Builder
	f, e, now := newFixture(), entry{native, echoKey}, time.Now()
	f.faults.findings = model.NewFindings(slog.New(slog.NewTextHandler(&log, nil)))
	for i := range 5000 {
		f.remove(e)
		f.publish(now)
		f.put(e, fmt.Append(nil, "junk", i))
		f.publish(now)
	}
	if lines := strings.Count(log.String(), "\n"); lines > faultBurst+1 {
		t.Errorf("%d lines were logged", lines)
	}
	f.publish(now.Add(2 * faultInterval))
	if got := f.faults.findings.List(); len(got) != 1 || !strings.Contains(got[0].Cause, "junk4999") {
		t.Errorf("once the flood is over, got %v", got)
	}
}

func TestLargeMetadataKeepsItsEndpoint(t *testing.T) {
	bulk := strings.Repeat("x", 100<<10)
	for metadata, want := range map[string]string{
		`{"own":"` + bulk + `"}`: "10.0.0.1#80", `{"labels":{"a":"` + bulk + `"}}`: "10.0.0.1#80", `{"locality":"` + bulk + `"}`: "10.0.0.1#80",
	} {
		f := newFixture()
		f.put(entry{native, echoKey}, []byte(`{"Addr":"10.0.0.1:80","Metadata":`+metadata+`}`))
		if got := f.state(time.Now()); !strings.Contains(got, want) {
			t.Errorf("%.20s: got %.500q, want %q", metadata, got, want)
		}
	}
}

func TestAnyHistoryEndsLikeAListing(t *testing.T) {
	legacy := source{"legacy/", target{model.KubeServiceKey("s0", "shop", "cluster.local"), 1}}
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
			f.publish(now)
			if f.last > 1 {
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
