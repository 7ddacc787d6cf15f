package trust

import (
	"strings"
	"testing"
	"time"
)

func TestAwaitedTakesNothingForGranted(t *testing.T) {
	const web, vm = "east/shop/web", AnyCluster + "/shop/vm"
	caughtUp := map[string]string{web: "", "east/shop/vm": ""}
	for name, c := range map[string]struct {
		replicas  []Progress
		ignored   []string
		reconnect time.Duration
		want      string
	}{
		"all have caught up, on another replica": {replicas: []Progress{{State: "new", Expected: []string{web, vm}}, {State: "new", Lags: caughtUp}}},
		"no replica answers for the store":       {want: "no --server leads to"},
		"a replica is behind":                    {replicas: []Progress{{State: "new"}, {Replica: "b", State: "old"}}, want: "replica b: it has not loaded"},
		"a replica has an obstacle":              {replicas: []Progress{{State: "new", Obstacles: []string{"silent"}}}, want: "silent"},
		"a pod's agent reports nowhere":          {replicas: []Progress{{State: "new", Expected: []string{web}}}, want: "east/shop/web: its agent does not report"},
		"its namesake in another cluster does":   {replicas: []Progress{{State: "new", Expected: []string{"west/shop/web"}, Lags: caughtUp}}, want: "west/shop/web"},
		"one of two streams lags":                {replicas: []Progress{{State: "new", Lags: map[string]string{web: "late"}}, {State: "new", Lags: caughtUp}}, want: "late"},
		"VMs have had no time to return":         {replicas: []Progress{{State: "new", Serving: 1}}, reconnect: 2, want: "only just started"},
		"a VM has just left":                     {replicas: []Progress{{State: "new", Serving: 9, Departed: map[string]time.Duration{web: 1}}}, reconnect: 2, want: "may return"},
		"it left long ago":                       {replicas: []Progress{{State: "new", Serving: 9, Departed: map[string]time.Duration{web: 3}}}, reconnect: 2},
		"it is ignored":                          {replicas: []Progress{{State: "new", Expected: []string{web}}}, ignored: []string{"shop/*"}},
		"another is ignored":                     {replicas: []Progress{{State: "new", Expected: []string{web}}}, ignored: []string{"bank/*"}, want: web},
	} {
		got := strings.Join(Patience{c.ignored, c.reconnect}.Awaited(c.replicas, []string{"new"}), "\n")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: awaited %q, want %q", name, got, c.want)
		}
	}
}
