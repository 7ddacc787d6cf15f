package grpc

import (
	"net/http"
	"regexp"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

func TestWarmRouteNamesAMethod(t *testing.T) {
	path := Route(common.Rules(resolve.RouteConfig{Prefetch: model.ListOf(xds.BlackHole)})[0]).GetMatch().GetPath()
	if !regexp.MustCompile(`^/[^/]+/[^/]+$`).MatchString(path) {
		t.Errorf("C-core drops a route for %q, which is not /service/method", path)
	}
}

func TestStatus200StillAborts(t *testing.T) {
	abort := httpFault(resolve.RouteRule{HTTPAction: ir.HTTPAction{DirectResponse: ir.Some(ir.DirectResponse{Status: http.StatusOK})}}).GetAbort()
	if codes.Code(abort.GetGrpcStatus()) != codes.Unknown {
		t.Errorf("got %v, want the gRPC status UNKNOWN", abort)
	}
}
