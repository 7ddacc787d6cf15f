package gen

import (
	"bytes"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestListenersAreEncodedAsProtobufWould(t *testing.T) {
	for _, v := range []resolve.Listener{
		{Name: "echo:80", Route: echo},
		{Name: "echo", Route: xds.ClusterName{Host: strings.Repeat("long.", 40), Port: 80}, SessionCookie: "id:/a"},
	} {
		manager := decode(plainManager.GetValue(), &hcmv3.HttpConnectionManager{})
		if v.SessionCookie != "" {
			manager.HttpFilters = []*hcmv3.HttpFilter{manager.HttpFilters[0], sessionFilter(v.SessionCookie), manager.HttpFilters[1]}
		}
		manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{ConfigSource: adsSource(), RouteConfigName: v.Route.String()}}
		want := &listenerv3.Listener{Name: v.Name, ApiListener: &listenerv3.ApiListener{ApiListener: typed(manager)}}
		if got := appendListener(nil, v); !bytes.Equal(got, typed(want).GetValue()) {
			t.Errorf("got %v, want %v", decode(got, &listenerv3.Listener{}), want)
		}
	}
}
