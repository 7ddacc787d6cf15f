package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// envoyAdmin is a client of Envoy's admin port.
type envoyAdmin struct {
	addr   string
	client *http.Client
}

func newEnvoyAdmin(addr string) envoyAdmin {
	// A transport of its own, so that $HTTP_PROXY does not apply.
	return envoyAdmin{addr, &http.Client{Transport: &http.Transport{}}}
}

func (a envoyAdmin) get(ctx context.Context, path string, body io.Writer) error {
	return a.do(ctx, http.MethodGet, path, body)
}

func (a envoyAdmin) do(ctx context.Context, method, path string, body io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+a.addr+path, nil)
	if err != nil {
		return err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return fmt.Errorf("no answer from Envoy's admin port: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status is a cause even without it
		return fmt.Errorf("%s at Envoy's admin port: %s: %s", request.URL.Path, response.Status, strings.TrimSpace(string(text)))
	}
	_, err = io.Copy(body, response.Body)
	return err
}

// stats returns the counters and gauges whose names match a regex, and that have ever been set.
func (a envoyAdmin) stats(ctx context.Context, regex string) (map[string]int, error) {
	var text strings.Builder
	if err := a.get(ctx, "/stats?usedonly&filter="+url.QueryEscape(regex), &text); err != nil {
		return nil, err
	}
	values := map[string]int{}
	for line := range strings.Lines(text.String()) {
		name, number, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if value, err := strconv.Atoi(number); err == nil {
			values[name] = value
		}
	}
	return values, nil
}

// ready says why Envoy cannot carry traffic, if so.
func (a envoyAdmin) ready(ctx context.Context) error {
	stats, err := a.stats(ctx, `^(cluster_manager\.cds|listener_manager\.lds)\.update_(success|rejected)$|^listener_manager\.workers_started$`)
	if err != nil {
		return err
	}
	for _, kind := range []struct{ name, prefix string }{{"clusters", "cluster_manager.cds."}, {"listeners", "listener_manager.lds."}} {
		switch {
		case stats[kind.prefix+"update_success"] > 0:
		case stats[kind.prefix+"update_rejected"] > 0:
			return fmt.Errorf("the first %s were rejected; Envoy's log has the cause", kind.name)
		default:
			return fmt.Errorf("waiting for Envoy's first %s", kind.name)
		}
	}
	if stats["listener_manager.workers_started"] == 0 {
		return errors.New("waiting for Envoy's workers to start")
	}
	// This fails unless the state is LIVE. The gauge server.state lags behind it.
	return a.get(ctx, "/ready", io.Discard)
}

// drain has Envoy ask HTTP callers to go elsewhere: all, or the inbound ones. It goes on accepting those who have not heard.
func (a envoyAdmin) drain(ctx context.Context, all bool) error {
	path := "/drain_listeners?graceful&skip_exit"
	if !all {
		path += "&inboundonly"
	}
	return a.do(ctx, http.MethodPost, path, io.Discard)
}

// connections counts the open connections, and says whether all are HTTP connections between requests.
func (a envoyAdmin) connections(ctx context.Context) (open int, idle bool, err error) {
	stats, err := a.stats(ctx, `^(listener\..+\.worker_[0-9]+|http\..+)\.downstream_(cx|rq)_active$`)
	var overHTTP, requests int
	for name, value := range stats {
		switch {
		case strings.HasPrefix(name, "http.admin."):
		case strings.HasPrefix(name, "listener."):
			open += value
		case strings.HasSuffix(name, "_cx_active"):
			overHTTP += value
		default:
			requests += value
		}
	}
	return open, open <= overHTTP && requests == 0, err
}
