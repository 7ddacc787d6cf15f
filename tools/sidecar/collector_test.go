//go:build interop

package sidecar

import (
	"context"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	logsv1 "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	tracesv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlpv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// record is a span or a log entry: its own attributes and its resource's, and under keys that start with "@" the rest.
type record map[string]string

func (r record) with(attributes []*otlpv1.KeyValue) record {
	more := maps.Clone(r)
	for _, attribute := range attributes {
		more[attribute.GetKey()] = attribute.GetValue().GetStringValue()
	}
	return more
}

// has reports whether r says all that want does. An empty value stands for none too.
func (r record) has(want record) bool {
	for key, value := range want {
		if r[key] != value {
			return false
		}
	}
	return true
}

// collector receives OTLP as the Service "otel": over gRPC on 4317, and spans over HTTP on 4318.
type collector struct {
	mu      sync.Mutex
	records []record
}

func startCollector(t *testing.T, host *pod) *collector {
	c, server := &collector{}, grpc.NewServer()
	tracesv1.RegisterTraceServiceServer(server, traceService{collector: c})
	logsv1.RegisterLogsServiceServer(server, logService{collector: c})
	web := &http.Server{Handler: c}
	forGRPC, forHTTP := host.Listen(4317), host.Listen(4318)
	go server.Serve(forGRPC) //nolint:errcheck // It ends with the test.
	go web.Serve(forHTTP)    //nolint:errcheck // The same.
	t.Cleanup(func() {
		server.Stop()
		web.Close()
	})
	return c
}

func (c *collector) add(r record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = append(c.records, r)
}

func (c *collector) all() []record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.records)
}

func (c *collector) find(want record) []record {
	return slices.DeleteFunc(c.all(), func(r record) bool { return !r.has(want) })
}

func (c *collector) addSpans(request *tracesv1.ExportTraceServiceRequest, export record) {
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				r := export.with(resource.GetResource().GetAttributes()).with(span.GetAttributes())
				r["@kind"], r["@trace"] = span.GetKind().String(), hex.EncodeToString(span.GetTraceId())
				r["@span"], r["@parent"] = hex.EncodeToString(span.GetSpanId()), hex.EncodeToString(span.GetParentSpanId())
				c.add(r)
			}
		}
	}
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := &tracesv1.ExportTraceServiceRequest{}
	body, err := io.ReadAll(r.Body)
	if err != nil || proto.Unmarshal(body, request) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.addSpans(request, record{"@via": r.URL.Path, "@token": r.Header.Get("X-Token")})
}

type traceService struct {
	tracesv1.UnimplementedTraceServiceServer
	*collector
}

func (s traceService) Export(ctx context.Context, request *tracesv1.ExportTraceServiceRequest) (*tracesv1.ExportTraceServiceResponse, error) {
	s.addSpans(request, record{"@via": "grpc", "@token": strings.Join(metadata.ValueFromIncomingContext(ctx, "x-token"), ",")})
	return &tracesv1.ExportTraceServiceResponse{}, nil
}

type logService struct {
	logsv1.UnimplementedLogsServiceServer
	*collector
}

func (s logService) Export(_ context.Context, request *logsv1.ExportLogsServiceRequest) (*logsv1.ExportLogsServiceResponse, error) {
	for _, resource := range request.GetResourceLogs() {
		for _, scope := range resource.GetScopeLogs() {
			for _, entry := range scope.GetLogRecords() {
				s.add(record{"@body": entry.GetBody().GetStringValue()}.with(entry.GetAttributes()))
			}
		}
	}
	return &logsv1.ExportLogsServiceResponse{}, nil
}
