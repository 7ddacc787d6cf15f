package agent

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	waitInterval   = 100 * time.Millisecond
	requestTimeout = 3 * time.Second
)

// Wait polls an agent's readiness URL until it answers 200. If ctx ends first,
// it returns the last cause.
func Wait(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" {
		return fmt.Errorf("--url %q: want http://HOST:PORT%s", url, ReadyPath)
	}
	// A transport of its own, so that $HTTP_PROXY does not apply.
	client := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	var last error
	for ctx.Err() == nil || last == nil {
		err := ask(client, request)
		if err == nil {
			return nil
		}
		// A request that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
		case <-time.After(waitInterval):
		}
	}
	return fmt.Errorf("the agent is not ready (%w): %w", context.Cause(ctx), last)
}

// Drain asks the agent in this pod to begin its sidecar's shutdown.
func Drain(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return fmt.Errorf("--url: %w", err)
	}
	return ask(&http.Client{Timeout: 2 * requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}, request)
}

func ask(client *http.Client, request *http.Request) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status is a cause even without it
	return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
}
