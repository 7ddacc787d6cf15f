package resolve

import (
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestNearIsFirstOfAllOnTheSameNetwork(t *testing.T) {
	client := &model.Proxy{Workload: model.Workload{Network: "n", Node: "node", Locality: model.ParseLocality("r/z/rack")}}
	rank := Mesh{gateways: model.ListOf(model.NetworkGateway{Network: "other"})}.preferenceNear(client.Track(), model.PreferSameNode).Ranking()
	last := -1
	for _, w := range []model.Workload{
		client.Workload,
		{Network: "n", Locality: client.Locality},
		{Network: "n", Locality: model.ParseLocality("r/z")},
		{Network: "n", Locality: model.ParseLocality("q/z")},
		{Network: "other", Locality: client.Locality},
	} {
		if got := rank(&w, ""); got <= last {
			t.Errorf("%+v has the rank %d, and a nearer one %d", w, got, last)
		} else {
			last = got
		}
	}
}

func TestAnUnknownPlaceIsNotPreferred(t *testing.T) {
	client := &model.Proxy{Workload: model.Workload{Node: "n1"}}
	if got := (Mesh{}).preferenceNear(client.Track(), model.PreferSameZone); got != (Preference{}) {
		t.Errorf("a client without a zone prefers %+v", got)
	}
}
