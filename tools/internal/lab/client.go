package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
)

// Client is a stock grpc-go channel with an xDS stream of its own.
type Client struct {
	// NodeID is how pilotd knows it.
	NodeID string

	t    T
	conn *grpc.ClientConn

	method  string
	headers []string
}

var lastClient atomic.Uint32

func newClientName() string { return fmt.Sprintf("client-%d", lastClient.Add(1)) }

// Dial returns a client of xds:///target in the namespace "default". It
// connects on its first call.
func (p *Pilot) Dial(t T, target string) *Client {
	t.Helper()
	return p.DialAs(t, target, bootstrap.Options{})
}

// DialAs is Dial for a client with a namespace, labels or a locality of its own.
func (p *Pilot) DialAs(t T, target string, options bootstrap.Options) *Client {
	t.Helper()
	options.ServerURI = cmp.Or(options.ServerURI, p.GRPCAddr)
	options.Name = cmp.Or(options.Name, newClientName())
	config, err := bootstrap.New(options)
	Must(t, err)
	return Dial(t, target, config)
}

// Dial returns a client of xds:///target with exactly the given bootstrap.
func Dial(t T, target string, config bootstrap.Config, opts ...grpc.DialOption) *Client {
	t.Helper()
	conn, err := echo.Dial(target, config, opts...)
	Must(t, err)
	var file struct{ Node struct{ ID string } }
	Must(t, json.Unmarshal(config, &file))
	c := NewClient(t, conn)
	c.NodeID = file.Node.ID
	return c
}

// NewClient returns a client that calls on any channel, and closes it when t ends.
func NewClient(t T, conn *grpc.ClientConn) *Client {
	c := &Client{t: t, conn: conn, method: echo.Unary}
	t.Cleanup(c.Close)
	return c
}

// Target returns what the channel dials.
func (c *Client) Target() string { return c.conn.Target() }

// Close closes the channel and its xDS stream.
func (c *Client) Close() { c.conn.Close() }

// WithHeaders returns a view of the same channel whose calls also carry the given name and value pairs.
func (c *Client) WithHeaders(pairs ...string) *Client {
	view := *c
	view.headers = slices.Concat(c.headers, pairs)
	return &view
}

// WithMethod returns a view of the same channel that calls another path, such as [echo.Cacheable].
func (c *Client) WithMethod(path string) *Client {
	view := *c
	view.method = path
	return &view
}

// Call makes one call and returns the name of the backend that answered.
func (c *Client) Call(opts ...grpc.CallOption) (string, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience/3)
	defer cancel()
	return echo.CallMethod(metadata.AppendToOutgoingContext(ctx, c.headers...), c.conn, c.method, opts...)
}

// Tally makes n calls and counts them by backend. It stops at the first failure.
func (c *Client) Tally(n int) (map[string]int, error) {
	counts := map[string]int{}
	for range n {
		name, err := c.Call()
		if err != nil {
			return counts, err
		}
		counts[name]++
	}
	return counts, nil
}

// Expect waits until a run of calls all succeed and are answered by exactly these backends.
func (c *Client) Expect(backends ...*Backend) {
	c.t.Helper()
	want := make([]string, len(backends))
	for i, b := range backends {
		want[i] = b.Name
	}
	Eventually(c.t, func() error {
		counts, err := c.Tally(20 * (len(want) + 1))
		if err != nil {
			return fmt.Errorf("%s: %w", c.conn.Target(), err)
		}
		return sameNames("backends of "+c.conn.Target(), slices.Collect(maps.Keys(counts)), want)
	})
}

// ExpectCode waits until a call ends with the given status code.
func (c *Client) ExpectCode(want codes.Code) {
	c.t.Helper()
	Eventually(c.t, func() error {
		if name, err := c.Call(); status.Code(err) != want {
			return fmt.Errorf("%s: got %q, %v; want %v", c.conn.Target(), name, status.Convert(err), want)
		}
		return nil
	})
}

// Load is a client calling in the background.
type Load struct {
	t     T
	calls atomic.Int64
	stop  context.CancelFunc
	done  chan struct{}

	// Read these only after done is closed.
	failed       int
	firstFailure error
}

// StartLoad makes a call every few milliseconds until the load is stopped or
// the test ends, and for ten minutes at most.
func (c *Client) StartLoad() *Load {
	ctx, stop := context.WithTimeout(c.t.Context(), 10*time.Minute)
	l := &Load{t: c.t, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(l.done)
		for ctx.Err() == nil {
			if _, err := c.Call(); err != nil {
				l.failed++
				l.firstFailure = cmp.Or(l.firstFailure, err)
			}
			l.calls.Add(1)
			time.Sleep(2 * time.Millisecond)
		}
	}()
	c.t.Cleanup(func() { l.Stop() })
	return l
}

// Await waits until n more calls have been made, to hold a state under load without sleeping.
func (l *Load) Await(n int) {
	l.t.Helper()
	want := l.calls.Load() + int64(n)
	Eventually(l.t, func() error {
		if got := l.calls.Load(); got < want {
			return fmt.Errorf("the load has made %d calls, want %d", got, want)
		}
		return nil
	})
}

// Stop ends the load and returns how many calls it made and how many failed.
func (l *Load) Stop() (calls, failed int) {
	l.stop()
	<-l.done
	return int(l.calls.Load()), l.failed
}

// ExpectNoFailures lets a few more calls through, ends the load, and fails the test if any call failed.
func (l *Load) ExpectNoFailures() {
	l.t.Helper()
	l.Await(10)
	if calls, failed := l.Stop(); failed > 0 {
		l.t.Errorf("%d of %d calls failed, the first with: %v", failed, calls, l.firstFailure)
	}
}
