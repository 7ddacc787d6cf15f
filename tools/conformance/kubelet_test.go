//go:build conformance

package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

const nodeName = "node"

type pod struct {
	*lab.RunningPod

	mu sync.Mutex
	// reads holds the length of the log at each reading, since its lines have no times.
	reads []logRead
}

type logRead struct {
	at     time.Time
	since  string
	length int
}

// serveKubeletAPI registers the node, so that the API server passes requests for logs and exec on to here.
func (c *cluster) serveKubeletAPI() {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(*pod, http.ResponseWriter, *http.Request)) {
		mux.HandleFunc(pattern+"/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
			c.mu.Lock()
			p := c.pods[r.PathValue("namespace")+"/"+r.PathValue("pod")]
			c.mu.Unlock()
			if p == nil || p.Status.Phase != corev1.PodRunning {
				http.NotFound(w, r)
				return
			}
			serve(p, w, r)
		})
	}
	handle("/containerLogs", (*pod).serveLog)
	handle("/exec", (*pod).serveExec)
	server := httptest.NewUnstartedServer(mux)
	server.StartTLS()
	c.t.Cleanup(server.Close)
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	_, err := c.client.CoreV1().Nodes().Create(c.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.Addr().String()}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(address.Port())}},
	}}, metav1.CreateOptions{})
	lab.Must(c.t, err)
}

// serveLog leaves out what was there at a reading before the time asked for, which has whole seconds.
func (p *pod) serveLog(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	log, since, start := p.Log(r.PathValue("container")), r.FormValue("sinceTime"), 0
	from, _ := time.Parse(time.RFC3339, since)
	for _, read := range p.reads {
		if read.since != since && read.at.Before(from.Add(time.Second)) {
			start = read.length
		}
	}
	p.reads = append(p.reads, logRead{time.Now(), since, len(log)})
	fmt.Fprint(w, log[start:])
}

// serveExec speaks the kubelet's protocol, but the only command is the suite's client.
func (p *pod) serveExec(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{"v4.channel.k8s.io"}); err != nil {
		return
	}
	type opened struct {
		httpstream.Stream
		replied <-chan struct{}
	}
	const count = 3 // error, stdout and stderr
	streams := make(chan opened, count)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		streams <- opened{stream, replied}
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	byType := map[string]io.WriteCloser{}
	for range count {
		stream := <-streams
		<-stream.replied
		byType[stream.Headers().Get(corev1.StreamType)] = stream
		defer stream.Close()
	}
	status := metav1.Status{Status: metav1.StatusSuccess}
	if err := p.runClient(r.URL.Query()["command"], byType[corev1.StreamTypeStdout]); err != nil {
		status = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	}
	_ = json.NewEncoder(byType[corev1.StreamTypeError]).Encode(status) // It fails only if the suite has gone.
}

// runClient stands in for the client in the suite's mesh image, as package testapp does for its server. Its
// sockets are inside the pod, so they meet the capture rules. It prints the fields that the suite parses.
func (p *pod) runClient(command []string, out io.Writer) error {
	flags := pflag.NewFlagSet("client", pflag.ContinueOnError)
	method, headers, count := flags.String("method", http.MethodGet, ""), flags.StringArrayP("header", "H", nil, ""), flags.Int("count", 1, "")
	if err := flags.Parse(command); err != nil {
		return err
	}
	target, err := url.Parse(flags.Arg(1))
	for i := 0; i < *count && err == nil; i++ {
		var answer answer
		if target.Scheme == "grpc" {
			answer, err = p.callGRPC(target.Host)
		} else {
			answer, err = p.callHTTP(*method, target.String(), *headers)
		}
		fmt.Fprintf(out, "StatusCode=%d\nHostname=%s\nHost=%s\nURL=%s\nMethod=%s\n", answer.status, answer.Pod, answer.Host, answer.URI, answer.Method)
		for field, header := range map[string]http.Header{"RequestHeader": answer.Header, "ResponseHeader": answer.responseHeader} {
			for name, values := range header {
				for _, value := range values {
					fmt.Fprintf(out, "%s=%s:%s\n", field, name, value)
				}
			}
		}
		fmt.Fprintln(out)
	}
	return err
}

type answer struct {
	testapp.Reply
	status         int
	responseHeader http.Header
}

const callLimit = 10 * time.Second

func (p *pod) callHTTP(method, target string, headers []string) (answer, error) {
	request, err := http.NewRequest(method, target, nil)
	if err != nil {
		return answer{}, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Add(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Transport{DialContext: p.Dial, DisableKeepAlives: true, ResponseHeaderTimeout: callLimit}).RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	got := answer{status: response.StatusCode, responseHeader: response.Header}
	_ = json.NewDecoder(response.Body).Decode(&got.Reply) // Not every answer is the application's.
	return got, nil
}

func (p *pod) callGRPC(address string) (answer, error) {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return p.Dial(ctx, "tcp", address) }))
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), callLimit)
	defer cancel()
	reply, err := testapp.Call(ctx, conn)
	return answer{Reply: reply, status: http.StatusOK}, err
}
