package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"
)

const (
	// AppMetricsEnv holds [AppMetrics].
	AppMetricsEnv = "ISTIO_PROMETHEUS_ANNOTATIONS"
	// MetricsPath serves merged metrics on [StatusPort], and Envoy's alone on [EnvoyMetricsPort].
	MetricsPath = "/stats/prometheus"

	metricsFormat = "text/plain; version=0.0.4; charset=utf-8"
	// scrapeTimeout is Prometheus' default.
	scrapeTimeout = 10 * time.Second
	// maxAppMetrics bounds the memory that a scrape takes from Envoy's container.
	maxAppMetrics = 32 << 20
	maxScrapes    = 2
)

// AppMetrics says where the application serves metrics, as its prometheus.io annotations did.
type AppMetrics struct {
	Port string `json:"port"`
	Path string `json:"path,omitempty"`
}

// Check names what is wrong with the port or the path.
func (m AppMetrics) Check() error {
	port, _ := strconv.Atoi(m.Port) // on an error it is out of range
	if err := CheckAppPort(port); err != nil {
		return fmt.Errorf("the port %.20q: %w", m.Port, err)
	}
	if _, err := url.Parse(m.url()); err != nil {
		return fmt.Errorf("the path: %w", err)
	}
	return nil
}

func (m AppMetrics) url() string {
	return "http://localhost:" + m.Port + "/" + strings.TrimPrefix(cmp.Or(m.Path, "/metrics"), "/")
}

// scraper serves Envoy's metrics and the application's as one page. If one part fails, the other is still served.
type scraper struct {
	admin    envoyAdmin
	app      *AppMetrics
	client   *http.Client
	log      *slog.Logger
	own      *prometheus.Registry
	failures *prometheus.CounterVec
	// turns bounds the scrapes that hold pages in memory, since anyone may ask for one.
	turns chan struct{}
}

func newScraper(admin envoyAdmin, app *AppMetrics, ip netip.Addr, log *slog.Logger) *scraper {
	s := &scraper{admin: admin, app: app, log: log, own: prometheus.NewRegistry(), turns: make(chan struct{}, maxScrapes)}
	s.failures = promauto.With(s.own).NewCounterVec(prometheus.CounterOpts{
		Name: "istio_agent_scrape_failures_total", Help: "Scrapes that left out Envoy's or the application's metrics.",
	}, []string{"type"})
	s.failures.WithLabelValues("envoy")
	s.failures.WithLabelValues("application")
	s.client = &http.Client{
		CheckRedirect: withinPod,
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(addr) // net/http has joined them
			// Prometheus alone would use the pod's address, and Istio's agent uses loopback.
			var failures []error
			for _, host := range []string{ip.String(), "127.0.0.1", "::1"} {
				conn, err := dialApp(ctx, net.JoinHostPort(host, port))
				if err == nil {
					return conn, nil
				}
				failures = append(failures, err)
			}
			return nil, errors.Join(failures...)
		}},
	}
	return s
}

func (s *scraper) serveEnvoy(w http.ResponseWriter, r *http.Request) {
	s.serve(w, r, func(ctx context.Context) (*bytes.Buffer, error) {
		var page bytes.Buffer
		return &page, copyEnvoyMetrics(ctx, &page, s.admin)
	})
}

func (s *scraper) serveMerged(w http.ResponseWriter, r *http.Request) { s.serve(w, r, s.merge) }

// serve keeps its turn until the page is written, which a caller who stops reading cannot put off for long.
func (s *scraper) serve(w http.ResponseWriter, r *http.Request, gather func(context.Context) (*bytes.Buffer, error)) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapePatience(r))
	defer cancel()
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		http.Error(w, "other scrapes took all the time", http.StatusServiceUnavailable)
		return
	}
	page, err := gather(ctx)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", metricsFormat)
	// Both fail only if the caller has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(scrapeTimeout))
	_, _ = page.WriteTo(w)
}

// scrapePatience leaves time to answer Prometheus after a part has hung.
func scrapePatience(r *http.Request) time.Duration {
	timeout, err := time.ParseDuration(r.Header.Get("X-Prometheus-Scrape-Timeout-Seconds") + "s")
	if err != nil || timeout <= 0 {
		timeout = scrapeTimeout
	}
	return min(timeout, time.Minute) * 9 / 10
}

func (s *scraper) merge(ctx context.Context) (*bytes.Buffer, error) {
	var (
		page  bytes.Buffer
		app   []byte
		parts sync.WaitGroup
	)
	parts.Go(func() {
		if err := copyEnvoyMetrics(ctx, &page, s.admin); err != nil {
			page.Reset()
			s.fail("envoy", err)
		}
	})
	if s.app != nil {
		parts.Go(func() {
			var err error
			app, err = s.scrapeApp(ctx)
			if err != nil {
				s.fail("application", err)
			}
		})
	}
	parts.Wait()
	own, err := s.own.Gather()
	if err != nil {
		return nil, err
	}
	for _, family := range own {
		if _, err := expfmt.MetricFamilyToText(&page, family); err != nil {
			return nil, err
		}
	}
	appendNewFamilies(&page, app)
	return &page, nil
}

func (s *scraper) fail(part string, err error) {
	s.failures.WithLabelValues(part).Inc()
	s.log.Warn("left out metrics", "of", part, "err", err)
}

func (s *scraper) scrapeApp(ctx context.Context) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.app.url(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4,*/*;q=0.1")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", s.app.url(), response.Status)
	}
	page, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAppMetrics))
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(page, []byte("\n")) {
		page = append(page, '\n')
	}
	if err := checkPage(page); err != nil {
		return nil, err
	}
	return page, nil
}
