package loadreport

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"
	"weak"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// headless is a mesh in which every name leads to the service db.
type headless struct{ Mesh }

func (headless) Destination(model.Proxy, xds.ClusterName) (string, map[model.Locality]bool) {
	return "db", nil
}

func newReporter() reporter {
	return reporter{Service: &Service{mesh: headless{}, counts: newCounts(time.Now())}, known: map[xds.ClusterName]destination{}}
}

func (r reporter) drop(cluster string) {
	r.add(&endpointv3.ClusterStats{ClusterName: cluster, TotalDroppedRequests: 1})
}

func TestAReportIsNotKeptInMemory(t *testing.T) {
	r := newReporter()
	text := func() weak.Pointer[byte] {
		name := "outbound|80|v1|db|" + strings.Repeat("x", 1<<20)
		r.drop(name)
		r.drop(name)
		return weak.Make(unsafe.StringData(name))
	}()
	runtime.GC()
	if text.Value() != nil || len(r.known) != 1 || r.counts.bySeries[series{service: "db", subset: "v1"}] == nil {
		t.Errorf("the name is kept: %v; the series are %v", text.Value() != nil, r.counts.bySeries)
	}
}

func TestTheMeshNamesTheService(t *testing.T) {
	r := newReporter()
	for _, pod := range []string{"a", "b", strings.Repeat("c", longestHost)} {
		r.drop("outbound|80||" + pod + ".db")
	}
	if db := r.counts.bySeries[series{service: "db"}]; db == nil || db.total.dropped != 2 || len(r.counts.bySeries) != 2 || len(r.known) != 2 {
		t.Errorf("the series are %v, and %d names are kept", slices.Collect(maps.Keys(r.counts.bySeries)), len(r.known))
	}
}
