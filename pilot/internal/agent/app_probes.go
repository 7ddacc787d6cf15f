package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// AppProbesEnv holds [AppProbes].
const AppProbesEnv = "ISTIO_KUBE_APP_PROBERS"

// The paths of rewritten probes, and of rewritten lifecycle hooks, begin with these.
const (
	AppHealthPath    = "/app-health/"
	AppLifecyclePath = "/app-lifecycle/"
)

const maxRedirects = 10

// AppProbes holds the application's own probes and hooks, by the path at which the kubelet asks for each.
type AppProbes map[string]AppProbe

// AppProbe has one action, whose port is a number.
type AppProbe struct {
	HTTPGet   *corev1.HTTPGetAction   `json:"httpGet,omitempty"`
	TCPSocket *corev1.TCPSocketAction `json:"tcpSocket,omitempty"`
	GRPC      *corev1.GRPCAction      `json:"grpc,omitempty"`
	// TimeoutSeconds is zero for a hook, which lasts as long as the kubelet waits.
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// Port returns the port that the probe connects to, or 0 if it has no action.
func (p AppProbe) Port() int {
	switch {
	case p.HTTPGet != nil:
		return p.HTTPGet.Port.IntValue()
	case p.TCPSocket != nil:
		return p.TCPSocket.Port.IntValue()
	case p.GRPC != nil:
		return int(p.GRPC.Port)
	}
	return 0
}

// ReadAppProbes returns the probes that injection has left in the environment.
func ReadAppProbes(getenv func(string) string) (probes AppProbes, err error) {
	err = json.Unmarshal([]byte(cmp.Or(getenv(AppProbesEnv), "null")), &probes)
	if err := cmp.Or(err, probes.check()); err != nil {
		return nil, fmt.Errorf("$%s: %w", AppProbesEnv, err)
	}
	return probes, nil
}

func (probes AppProbes) check() error {
	for path, probe := range probes {
		if !strings.HasPrefix(path, AppHealthPath) && !strings.HasPrefix(path, AppLifecyclePath) {
			return fmt.Errorf("%.80q: want a path under %s or %s", path, AppHealthPath, AppLifecyclePath)
		}
		if err := CheckAppPort(probe.Port()); err != nil {
			return fmt.Errorf("%.80q: %w", path, err)
		}
	}
	return nil
}

// prober runs the application's probes for the kubelet, which has no certificate. Anyone can reach it, so a
// caller chooses only which probe runs, and learns only the verdict.
type prober struct {
	probes AppProbes
	ip     netip.Addr
	log    *slog.Logger
	grpc   func(ctx context.Context, addr string, action *corev1.GRPCAction) error
}

func (p prober) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	probe, known := p.probes[r.URL.Path]
	if !known {
		http.NotFound(w, r)
		return
	}
	ctx := r.Context()
	if probe.TimeoutSeconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
		defer cancel()
	}
	var (
		addr   = netip.AddrPortFrom(p.ip, uint16(probe.Port())).String()
		status = http.StatusOK
		err    error
	)
	switch {
	case probe.HTTPGet != nil:
		status, err = probeHTTP(ctx, addr, probe.HTTPGet, r.UserAgent())
	case probe.TCPSocket != nil:
		err = probeTCP(ctx, addr)
	default:
		err = p.grpc(ctx, addr, probe.GRPC)
	}
	if err != nil {
		p.log.Warn("the application failed a probe", "port", probe.Port(), "err", err)
		http.Error(w, "the application failed the probe; the log of istio-proxy has the cause", http.StatusInternalServerError)
		return
	}
	w.WriteHeader(status)
}

// dialApp connects to IP:PORT from the address that capture lets pass, as Envoy does.
func dialApp(ctx context.Context, addr string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	if err := CheckAppPort(int(to.Port())); err != nil {
		return nil, err
	}
	var dialer net.Dialer
	switch {
	case to.Addr().IsLoopback():
	case to.Addr().Is4():
		dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 6)}
	default:
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP("::6")}
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

// unverifiedTLS is the kubelet's: a workload's certificate rarely names the address at which it is probed.
func unverifiedTLS() *tls.Config { return &tls.Config{InsecureSkipVerify: true} }

// probeHTTP returns the status to give the kubelet.
func probeHTTP(ctx context.Context, addr string, action *corev1.HTTPGetAction, userAgent string) (int, error) {
	// The path may have a query.
	target, err := url.Parse(action.Path)
	if err != nil {
		target = &url.URL{Path: action.Path}
	}
	target.Scheme, target.Host = strings.ToLower(string(cmp.Or(action.Scheme, corev1.URISchemeHTTP))), addr
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return 0, err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	for name, value := range map[string]string{"User-Agent": kubeletAgent(userAgent), "Accept": "*/*"} {
		if request.Header[name] == nil {
			request.Header.Set(name, value)
		}
	}
	if request.Header.Get("Accept") == "" {
		request.Header.Del("Accept")
	}
	request.Host = request.Header.Get("Host")

	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: unverifiedTLS(), ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return dialApp(ctx, addr) },
	}
	if ptr.Deref(action.Protocol, "") == corev1.HTTPProtocolHTTP2 {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP2(true)
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport, CheckRedirect: withinPod}).Do(request)
	if err != nil {
		return 0, err
	}
	response.Body.Close()
	if response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusBadRequest {
		return http.StatusOK, nil
	}
	return max(response.StatusCode, http.StatusBadRequest), nil
}

// kubeletAgent keeps the kubelet's name, by which applications leave probes out of their logs, and no other text.
func kubeletAgent(userAgent string) string {
	name, version, _ := strings.Cut(userAgent, "/")
	if (name == "kube-probe" || name == "kube-lifecycle") && strings.Trim(version, "0123456789.+") == "" {
		return userAgent
	}
	return "kube-probe/"
}

// withinPod takes a redirect to another host as a pass without following it, as the kubelet does.
func withinPod(next *http.Request, via []*http.Request) error {
	if next.URL.Hostname() != via[0].URL.Hostname() {
		return http.ErrUseLastResponse
	}
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

func probeTCP(ctx context.Context, addr string) error {
	conn, err := dialApp(ctx, addr)
	if err == nil {
		conn.Close()
	}
	return err
}

func probeGRPC(ctx context.Context, addr string, action *corev1.GRPCAction) error {
	return checkHealth(ctx, addr, action, kubeletCredentials(action), dialApp)
}

func kubeletCredentials(action *corev1.GRPCAction) credentials.TransportCredentials {
	if ptr.Deref(action.Mode, "") == corev1.GRPCProbeModeTLS {
		return credentials.NewTLS(unverifiedTLS())
	}
	return insecure.NewCredentials()
}

func checkHealth(ctx context.Context, addr string, action *corev1.GRPCAction,
	security credentials.TransportCredentials, dial func(context.Context, string) (net.Conn, error),
) error {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(security), grpc.WithContextDialer(dial), grpc.WithUserAgent("kube-probe/"))
	if err != nil {
		return err
	}
	defer conn.Close()
	response, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	if err == nil && response.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		err = fmt.Errorf("its gRPC health is %s", response.GetStatus())
	}
	return err
}
