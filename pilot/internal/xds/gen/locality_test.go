package gen

import (
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func TestPreferences(t *testing.T) {
	shards := shardsOf(
		[]model.Endpoint{endpoint("::1", model.Ready, "r/a", 1), endpoint("::2", model.Ready, "r/b", 3), endpoint("::3", model.Ready, "q/c", 1)},
		[]model.Endpoint{endpoint("::4", model.Ready, "r/a", 1), endpoint("::5", model.Ready, "p/d", 1)},
	)
	for _, c := range []struct {
		preference resolve.Preference
		want       string
	}{
		{
			resolve.Preference{From: model.ParseLocality("r/a"), FailoverRegion: "q"},
			"0:r/a*2[::1*1 ::4*1] 1:r/b*3[::2*3] 2:q/c*1[::3*1] 3:p/d*1[::5*1]",
		},
		{
			resolve.Preference{From: model.ParseLocality("q/empty")},
			"0:q/c*1[::3*1] 1:p/d*1[::5*1] 1:r/a*2[::1*1 ::4*1] 1:r/b*3[::2*3]",
		},
		{
			resolve.Preference{Labels: model.ListOf(resolve.Label{Key: model.ClusterLabel, Value: "c1"}, resolve.Label{Key: model.RegionLabel, Value: "r"})},
			"0:r/a*1[::4*1] 1:p/d*1[::5*1] 2:q/c*1[::3*1] 2:r/a*1[::1*1] 2:r/b*3[::2*3]",
		},
		{
			resolve.Preference{Distribute: distribution(map[string]uint32{"r/*": 50, "q/c/*": 30, "gone": 20})},
			"0:q/c*300000[::3*1] 0:r/a*200000[::1*1 ::4*1] 0:r/b*300000[::2*3]",
		},
	} {
		if got := describe(t, assignment(resolve.Assignment{Name: echo, Backends: echoBackends, Preference: ir.Some(c.preference)}, shards)); got != c.want {
			t.Errorf("%+v:\n got %s\nwant %s", c.preference, got, c.want)
		}
	}
}

func TestLayouts(t *testing.T) {
	shards := shardsOf([]model.Endpoint{endpoint("::1", model.Ready, "a", 4), endpoint("::2", model.Ready, "a", 1), endpoint("::3", model.Ready, "b", 1)})
	for layout, want := range map[resolve.Layout]string{
		resolve.ByLocality:          "0:a*5[::1*4 ::2*1] 0:b*1[::3*1]",
		resolve.ByLocalityAndWeight: "0:a//~weight-1*1[::2*1] 0:a//~weight-4*4[::1*4] 0:b*1[::3*1]",
		resolve.ByWeight:            "0://~weight-1*2[::2*1 ::3*1] 0://~weight-4*4[::1*4]",
		resolve.Flat:                "0:*6[::1*4 ::2*1 ::3*1]",
	} {
		if got := describe(t, assignment(resolve.Assignment{Name: echo, Backends: echoBackends, Layout: layout}, shards)); got != want {
			t.Errorf("layout %d:\n got %s\nwant %s", layout, got, want)
		}
	}
}
