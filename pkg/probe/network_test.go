package probe_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pilotd/pilotd/pkg/probe"
)

// expectCause wants a pass if want is empty.
func expectCause(t *testing.T, check probe.Check, want string) {
	t.Helper()
	if err := check(t.Context()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestHTTP(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/503", http.StatusFound)
		case "/away":
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/503", http.StatusFound)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		default:
			status, _ := strconv.Atoi(r.URL.Path[1:])
			w.WriteHeader(status)
			fmt.Fprint(w, r.Host, "\n", r.Header.Get("Token"))
		}
	})
	server, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer server.Close()
	defer secure.Close()
	for path, want := range map[string]string{
		"/200": "", "/399": "", "/400": "status 400", "/moved": "status 503", "/away": "", "/loop": "too many redirects",
	} {
		expectCause(t, probe.HTTP(server.URL+path, nil), want)
	}
	expectCause(t, probe.HTTP(secure.URL+"/200", nil), "")
	expectCause(t, probe.HTTP(server.URL+"/500", http.Header{"host": {"shop"}, "token": {"t"}}), `status 500: "shop\nt"`)
}

func TestTCPAndGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address, server, statuses := listener.Addr().String(), grpc.NewServer(), health.NewServer()
	statuses.SetServingStatus("sick", healthpb.HealthCheckResponse_NOT_SERVING)
	healthpb.RegisterHealthServer(server, statuses)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()

	expectCause(t, probe.TCP(address), "")
	expectCause(t, probe.GRPC(address, ""), "")
	expectCause(t, probe.GRPC(address, "sick"), "NOT_SERVING")
	expectCause(t, probe.GRPC(address, "typo"), "NotFound")
	server.Stop()
	<-stopped
	expectCause(t, probe.TCP(address), "refused")
	expectCause(t, probe.GRPC(address, ""), "refused")
}
