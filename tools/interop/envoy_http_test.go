//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// site is the service echo as two HTTP/1.1 servers, the subsets a and b, behind an Envoy.
type site struct {
	*scene
	envoy *lab.Envoy
	// requests counts what has reached either server.
	requests atomic.Int64
}

// startSite takes a field for the DestinationRule, or "", and further documents.
func (s *scene) startSite(trafficPolicy string, documents ...string) *site {
	w := &site{scene: s}
	var endpoints []string
	for _, name := range []string{"a", "b"} {
		b := &lab.Backend{Name: name, IPs: []netip.Addr{lab.NewIP(lab.IPv4)}, Port: lab.Port}
		listener, err := net.Listen("tcp", b.Addr())
		lab.Must(s, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: w.handler(name)}}
		server.Start()
		s.Cleanup(server.Close)
		endpoints = append(endpoints, at(b))
	}
	s.save(append(documents, strings.Replace(static("echo", endpoints...), "protocol: GRPC", "protocol: HTTP", 1),
		object("DestinationRule", "echo", "host: echo, subsets: [{name: a, labels: {version: a}}, {name: b, labels: {version: b}}], "+trafficPolicy))...)
	w.envoy = s.dial("echo").envoy()
	return w
}

// handler shows each request header as Got-NAME. The query sets the status, or has it hang.
func (w *site) handler(name string) http.HandlerFunc {
	return func(out http.ResponseWriter, in *http.Request) {
		w.requests.Add(1)
		if in.URL.Query().Has("hang") {
			<-in.Context().Done()
		}
		for header, values := range in.Header {
			out.Header()["Got-"+header] = values
		}
		out.Header().Set("Got-Target", in.Host+in.RequestURI)
		out.Header().Set("X-Secret", "inner")
		status, _ := strconv.Atoi(in.URL.Query().Get("status"))
		out.WriteHeader(cmp.Or(status, http.StatusOK))
		_, _ = io.WriteString(out, name)
	}
}

// answer is a response, with its status and body as in "200 a".
type answer struct {
	text string
	http.Header
}

// send takes a line such as "GET /path", and pairs of a header and its value.
func (w *site) send(line string, headers ...string) answer {
	w.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(w.Context(), method, "http://"+w.envoy.Addr+path, nil)
	lab.Must(w, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), "echo")
	response, err := (&http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: time.Minute}).RoundTrip(request)
	lab.Must(w, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	lab.Must(w, err)
	return answer{strings.TrimSpace(fmt.Sprintf("%d %s", response.StatusCode, body)), response.Header}
}

func (w *site) expect(want, line string, headers ...string) answer {
	w.Helper()
	got := w.send(line, headers...)
	if got.text != want {
		w.Errorf("%s %q: got %.80q, want %.80q", line, headers, got.text, want)
	}
	return got
}

// expectHeaders takes the values of each header joined by commas, and "" for one that must be absent.
func (w *site) expectHeaders(got answer, want map[string]string) {
	w.Helper()
	for name, value := range want {
		if values := strings.Join(got.Values(name), ","); values != value {
			w.Errorf("%s: got %q, want %q", name, values, value)
		}
	}
}
