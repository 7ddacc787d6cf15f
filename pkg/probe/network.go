package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

const (
	userAgent    = "pilotd-probe"
	maxRedirects = 10
	// maxQuoted is how many bytes of a response or of a command's output go into a cause.
	maxQuoted = 1024
)

// HTTP passes if a GET of url has a status from 200 to 399. The header may be
// nil, and may set Host. As in Kubernetes, each run opens a new connection, uses
// no proxy, does not verify an https server's certificate, and takes a redirect
// to another host as a pass without following it.
func HTTP(url string, header http.Header) Check {
	headers := http.Header{}
	for name, values := range header {
		for _, value := range values {
			headers.Add(name, value)
		}
	}
	for name, value := range map[string]string{"User-Agent": userAgent, "Accept": "*/*"} {
		if headers.Get(name) == "" {
			headers.Set(name, value)
		}
	}
	client := &http.Client{
		Transport: &http.Transport{
			DisableKeepAlives: true,
			// A workload's certificate rarely names the address at which it is probed.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Hostname() != via[0].URL.Hostname() {
				return http.ErrUseLastResponse
			}
			if len(via) >= maxRedirects {
				return errors.New("too many redirects")
			}
			return nil
		},
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		request.Header, request.Host = headers.Clone(), headers.Get("Host")
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, maxQuoted))
		if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("GET %s: status %d%s", request.URL.Redacted(), response.StatusCode, quoted(body))
		}
		if err != nil {
			return fmt.Errorf("GET %s: reading the body: %w", request.URL.Redacted(), err)
		}
		return nil
	}
}

// quoted returns another program's text in a form that is safe to end a cause with.
func quoted(text []byte) string {
	if trimmed := strings.TrimSpace(string(text)); trimmed != "" {
		return fmt.Sprintf(": %q", trimmed)
	}
	return ""
}

// TCP passes if address, a HOST:PORT, accepts a connection.
func TCP(address string) Check {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		conn.Close()
		return nil
	}
}

// GRPC passes if the server at address, a HOST:PORT, reports service as SERVING
// by the gRPC health protocol, in plaintext. The empty service is the whole server.
func GRPC(address, service string) Check {
	return func(ctx context.Context) error {
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithUserAgent(userAgent),
			grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer conn.Close()
		response, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{Service: service})
		if err != nil {
			return fmt.Errorf("gRPC health of %q at %s: %w", service, address, err)
		}
		if status := response.GetStatus(); status != healthpb.HealthCheckResponse_SERVING {
			return fmt.Errorf("gRPC health of %q at %s: %s", service, address, status)
		}
		return nil
	}
}
