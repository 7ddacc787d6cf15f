// Package kubeclient lists and watches Kubernetes objects without keeping them.
//
// It takes credentials, TLS and requests about one object from client-go, and
// speaks the list and watch protocol itself. client-go's watches report a broken
// connection as a clean end, and BenchmarkListing shows what its reflector costs.
package kubeclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"github.com/pilotd/pilotd/pilot/internal/live"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

// timing holds the intervals that tests shorten.
type timing struct {
	request         time.Duration // limit for one page of a list, or for a watch to start
	heartbeat       time.Duration
	heartbeatLimit  time.Duration
	discovery       time.Duration // how often an absent CRD is looked for
	absenceToForget time.Duration // how long a kind that had objects must be absent to count as empty
}

// Client is a connection to one API server. It is safe for concurrent use.
type Client struct {
	*connection
	health  healthTracker
	isAside bool
}

// connection is what a client shares with its asides.
type connection struct {
	base      *url.URL
	http      *http.Client
	objects   *rest.RESTClient // for single objects
	dialer    *connrotation.Dialer
	timing    timing
	discovery discoveryCache
	events    EventCounter
	progress  progressTracker
	recovery  recoverySignal
	newest    newestVersion
	selection live.Value[Selection]

	ctx        context.Context // ends with Close
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// EventCounter hears of each "add", "update" and "delete". A listing counts as an add of each object.
type EventCounter func(plural, event string, count int)

// New returns a client that must be closed. It does not wait for the API server. events may be nil.
func New(config *rest.Config, log *slog.Logger, events EventCounter) (*Client, error) {
	c, err := newClient(config, log, timing{
		request:         time.Minute,
		heartbeat:       3 * time.Second,
		heartbeatLimit:  5 * time.Second,
		discovery:       time.Second,
		absenceToForget: 30 * time.Second,
	})
	if err == nil {
		c.events = events
	}
	return c, err
}

func newClient(config *rest.Config, log *slog.Logger, timing timing) (*Client, error) {
	c := &Client{
		connection: &connection{timing: timing, discovery: discoveryCache{documents: map[string]discoveryDocument{}}},
		health:     healthTracker{log: log},
	}
	c.progress.begun, c.progress.finished = Progress{}, Progress{}
	config = rest.CopyConfig(config)
	config.Timeout = 0 // It would cut watches short. Each request has its own limit.
	if config.UserAgent == "" {
		config.UserAgent = "pilotd"
	}
	if config.Proxy == nil {
		// An explicit proxy function keeps the transport out of client-go's process-wide cache.
		config.Proxy = http.ProxyFromEnvironment
	}
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	}
	c.dialer = connrotation.NewDialer(config.Dial)
	config.Dial = c.dial
	config.WrapTransport = transport.Wrappers(withoutPings, config.WrapTransport)

	var err error
	if c.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, fmt.Errorf("API server address: %w", err)
	}
	if c.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, fmt.Errorf("credentials for %s: %w", c.base.Redacted(), err)
	}
	// A redirect would carry the credentials to wherever it points.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if c.objects, err = newObjectClient(config, c.http); err != nil {
		return nil, fmt.Errorf("client for %s: %w", c.base.Redacted(), err)
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	reachable := c.health.add(heartbeatCheck)
	c.background.Go(func() { c.heartbeat(reachable) })
	return c, nil
}

// withoutPings drops client-go's HTTP/2 health check. The heartbeat does that
// job, and the check's timer keeps a closed connection in memory for 30 s.
func withoutPings(base http.RoundTripper) http.RoundTripper {
	t, plain := base.(*http.Transport)
	if !plain {
		return base
	}
	return &http.Transport{
		Proxy: t.Proxy, DialContext: t.DialContext, TLSClientConfig: t.TLSClientConfig, TLSHandshakeTimeout: t.TLSHandshakeTimeout,
		IdleConnTimeout: t.IdleConnTimeout, MaxIdleConnsPerHost: t.MaxIdleConnsPerHost, DisableCompression: t.DisableCompression,
		ForceAttemptHTTP2: true,
	}
}

// Aside returns a client on the same connection with a health of its own, for
// watches that the cluster's view can do without. It ends when c is closed.
func (c *Client) Aside() *Client {
	return &Client{connection: c.connection, health: healthTracker{log: c.health.log}, isAside: true}
}

// Close ends the client's watches and closes its connections.
func (c *Client) Close() {
	c.cancel()
	c.background.Wait()
	c.dialer.CloseAll()
}

// dial leaves no connection behind that was under way during Close: net/http
// lets a dial outlive the request that started it.
func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := c.untilClosed(ctx)
	defer cancel()
	conn, err := c.dialer.DialContext(ctx, network, address)
	if err == nil && c.ctx.Err() != nil {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	return conn, err
}

func (c *Client) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

// read returns the whole body of a GET.
func (c *Client) read(ctx context.Context, path string, query url.Values, mediaType string) ([]byte, error) {
	var body bytes.Buffer
	err := c.readInto(ctx, &body, path, query, mediaType)
	return body.Bytes(), err
}

// readInto replaces the buffer's content with the body of a GET.
func (c *Client) readInto(ctx context.Context, buffer *bytes.Buffer, path string, query url.Values, mediaType string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timing.request, errNoAnswer)
	defer cancel()
	body, err := c.open(ctx, path, query, mediaType)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	buffer.Reset()
	_, err = buffer.ReadFrom(body)
	return err
}

// open starts a GET. It sits out a short run of 429s, which is how an API
// server answers while it fills its cache of a kind.
func (c *Client) open(ctx context.Context, path string, query url.Values, mediaType string) (io.ReadCloser, error) {
	const attempts, longestPause = 3, 5 * time.Second
	target := c.base.JoinPath(path)
	target.RawQuery = query.Encode()
	var pause backoff
	for attempt := 1; ; attempt++ {
		body, err := c.openOnce(ctx, target.String(), mediaType)
		if statusCode(err) != http.StatusTooManyRequests || attempt == attempts || retryAfter(err) > longestPause || !sleep.For(ctx, pause.next(err)) {
			return body, err
		}
	}
}

func (c *Client) openOnce(ctx context.Context, target, mediaType string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", mediaType)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, transportError(ctx, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, refusal(response)
}

// statusError is the API server's refusal of a request.
type statusError struct {
	code       int
	message    string
	retryAfter time.Duration
}

func newStatusError(status *metav1.Status) *statusError {
	err := &statusError{code: int(status.Code), message: status.Message}
	if status.Details != nil {
		err.retryAfter = time.Duration(status.Details.RetryAfterSeconds) * time.Second
	}
	return err
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%d %s", e.code, http.StatusText(e.code))
	if e.message != "" {
		text += ": " + e.message
	}
	return text
}

// statusCode returns the HTTP status behind err, or 0 if the server gave none.
func statusCode(err error) int {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code
	}
	return 0
}

func refusal(response *http.Response) error {
	// The body only adds detail, and a proxy's may be anything.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var status metav1.Status
	if response.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		_ = unmarshalEnvelope(body, &status)
	} else {
		_ = json.Unmarshal(body, &status)
	}
	err := newStatusError(&status)
	err.code = response.StatusCode
	if seconds, bad := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32); bad == nil {
		err.retryAfter = time.Duration(seconds) * time.Second //nolint:gosec // It has 32 bits.
	}
	return err
}
