package etcd

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const echoKey = "/pilotd/v1/endpoints/shop/echo/7070/a"

var native = source{prefix: registrations}

// fixture is a catalog and what it has published.
type fixture struct {
	*catalog
	shards map[model.ServiceKey]*model.Shard
	// last is how many shards the latest update held.
	last int
}

func newFixture(sources ...source) *fixture {
	f := &fixture{shards: map[model.ServiceKey]*model.Shard{}}
	f.catalog = newCatalog(Options{
		Cluster: "east", Domain: "cluster.local", Shards: f, Findings: model.NewFindings(slog.New(slog.DiscardHandler)),
	}, append(sources, native))
	return f
}

func (f *fixture) UpdateShards(update model.ShardUpdate) {
	f.last = len(update.Shards)
	for key, shard := range update.Shards {
		f.shards[key] = shard
		if shard == nil {
			delete(f.shards, key)
		}
	}
}

func recordOf(e entry, value []byte, lease int64) record {
	return newRecord(e, &mvccpb.KeyValue{Key: []byte(e.key), Value: value, Lease: lease, ModRevision: 1}, "cluster.local")
}

func (f *fixture) put(e entry, value []byte) { f.catalog.put(e, recordOf(e, value, 0)) }

// replace takes a listing from an etcd that has lost nothing.
func (f *fixture) replace(values map[entry][]byte) {
	listing := map[entry]record{}
	for e, value := range values {
		listing[e] = recordOf(e, value, 0)
	}
	f.catalog.replace(listing, deleted, time.Now())
}

// state describes the ports, endpoints and findings at a time.
func (f *fixture) state(now time.Time) string {
	f.expire(now)
	f.publish(now)
	var lines []string
	for key, shard := range f.shards {
		for _, port := range shard.Service.Ports {
			line := fmt.Sprintf("%s:%d", key.Host, port.Number)
			for _, e := range shard.Endpoints {
				if e.ServicePort == port.Number {
					line += fmt.Sprintf(" %s#%d", e.Host(), e.Port)
				}
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	for _, finding := range f.options.Findings.List() {
		lines = append(lines, finding.String())
	}
	return strings.Join(lines, "\n")
}

// The cases of these tests are format version 1. Add to them; never change one.

func TestVersion1Keys(t *testing.T) {
	for key, want := range map[string]string{
		"/pilotd/v1/endpoints/shop/echo/7070/a":           "echo.shop.svc.cluster.local:7070 10.0.0.1#80",
		"/pilotd/v1/endpoints/shop/echo/65535/10.0.0.9:1": "echo.shop.svc.cluster.local:65535 10.0.0.1#80",
		"/pilotd/v1/endpoints/a-1/2-b/1/Any/id \xff/":     "2-b.a-1.svc.cluster.local:1 10.0.0.1#80",
		"/pilotd/v1/endpoints/shop/echo/7070":             "key: the form is",
		"/pilotd/v1/endpoints/shop/echo/7070/":            "key: the form is",
		"/pilotd/v1/endpoints//echo/7070/a":               `key: the namespace ""`,
		"/pilotd/v1/endpoints/Shop/echo/7070/a":           `key: the namespace "Shop"`,
		"/pilotd/v1/endpoints/shop/echo.x/7070/a":         `key: the service "echo.x"`,
		"/pilotd/v1/endpoints/shop/echo/grpc/a":           `key: the port "grpc"`,
		"/pilotd/v1/endpoints/shop/echo//a":               `key: the port ""`,
		"/pilotd/v1/endpoints/shop/echo/0/a":              `key: the port "0"`,
		"/pilotd/v1/endpoints/shop/echo/080/a":            `key: the port "080"`,
		"/pilotd/v1/endpoints/shop/echo/65536/a":          `key: the port "65536"`,
	} {
		f := newFixture()
		f.put(entry{native, key}, []byte("10.0.0.1:80"))
		if got := f.state(time.Now()); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%q: got %q, want only %q", key, got, want)
		}
	}
}

func TestVersion1Addresses(t *testing.T) {
	for value, want := range map[string]string{
		`{"Op":0,"Addr":"10.0.0.1:80","Metadata":null}`: " 10.0.0.1#80",
		`{"addr":"[fd00::1]:80","other":1}`:             " fd00::1#80",
		"\t10.0.0.1:80\n":                               " 10.0.0.1#80",
		`[::ffff:10.0.0.1]:80`:                          " 10.0.0.1#80",
		`localhost:80`:                                  " 127.0.0.1#80",
		``:                                              "is not IP:PORT",
		`{}`:                                            "is not IP:PORT",
		`10.0.0.1`:                                      "is not IP:PORT",
		`:80`:                                           "is not IP:PORT",
		`http://10.0.0.1:80`:                            "is not IP:PORT",
		`10.0.0.1:0`:                                    `the port "0"`,
		`db.example.com:80`:                             "is not an IP address",
		`0.0.0.0:80`:                                    "a client can dial",
		`[::]:80`:                                       "a client can dial",
		`[fe80::1%eth0]:80`:                             "a client can dial",
		`{"Op":1,"Addr":"10.0.0.1:80"}`:                 "this is Op 1",
		`{"Addr":80}`:                                   "Addr cannot be a JSON number",
		`{"Addr":"10.0.0.1:80"`:                         "not valid JSON",
	} {
		f := newFixture()
		f.put(entry{native, echoKey}, []byte(value))
		if got := f.state(time.Now()); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%q: got %q, want only %q", value, got, want)
		}
	}
}

func TestVersion1Metadata(t *testing.T) {
	for metadata, want := range map[string]struct {
		workload model.Workload
		ignored  int
	}{
		`{"labels":{"version":"v1"},"locality":"eu/z1/r1","weight":3,"network":"n","serviceAccount":"sa"}`: {workload: model.Workload{
			Labels: model.NewLabels(map[string]string{"version": "v1"}), Locality: model.Locality{Region: "eu", Zone: "z1", SubZone: "r1"},
			Weight: 3, Network: "n", ServiceAccount: "sa",
		}},
		`null`: {}, `"blue"`: {}, `[1]`: {}, `7`: {}, `{"team":{"a":1}}`: {}, `{"labels":null,"weight":null}`: {},
		`{"Weight":"10"}`: {workload: model.Workload{Weight: 10}},
		`{"weight":-1,"labels":{"a":"b","c":1},"locality":{},"network":"n"}`: {model.Workload{Network: "n"}, 3},
		`{"weight":4294967296}`: {ignored: 1},
	} {
		endpoint, ignored, err := parseValue([]byte(`{"Addr":"10.0.0.1:80","Metadata":` + metadata + `}`))
		if err != nil || *endpoint.Workload != want.workload || len(ignored) != want.ignored {
			t.Errorf("%s: got %+v, %v, %v; want %+v", metadata, endpoint.Workload, ignored, err, want)
		}
	}
}

func TestServiceFlag(t *testing.T) {
	for text, want := range map[string]string{
		"Echo.shop.svc.cluster.local.:1=/a": "{/a/ {{echo.shop.svc.cluster.local shop} 1}}",
		"echo.shop.svc:1=/a/":               "{/a/ {{echo.shop.svc.cluster.local shop} 1}}",
		"db.example.com:1=a=b,c":            "{a=b,c/ {{db.example.com system} 1}}",
		"echo:1=":                           "the form is",
		"echo=/a":                           "the form is",
		"echo:0=/a":                         "the port",
		"*.com:1=/a":                        "not a DNS name",
	} {
		s, err := parseSource(text, "system", "cluster.local")
		if got := fmt.Sprint(s, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
