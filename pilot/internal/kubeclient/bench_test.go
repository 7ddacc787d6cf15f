package kubeclient

import (
	"context"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// reader mirrors a kind into apply until ctx ends.
type reader func(ctx context.Context, config *rest.Config, kind benchKind, apply func(Update[[]byte])) error

func readWithClient(ctx context.Context, config *rest.Config, kind benchKind, apply func(Update[[]byte])) error {
	client, err := New(config, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		return err
	}
	defer client.Close()
	kind.watch(ctx, client, kind.resource, apply)
	return nil
}

// subject is one reader of one kind.
type subject struct {
	benchServer
	kind benchKind
	read reader
}

func eachSubject(b *testing.B, measure func(*testing.B, subject)) {
	for _, kind := range benchKinds {
		b.Run(kind.resource.Plural, func(b *testing.B) {
			server := startBenchServer(b, kind)
			run := func(name string, read reader) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					measure(b, subject{server, kind, read})
				})
			}
			run("kubeclient", readWithClient)
			run("reflector-streaming", readWithReflector(true))
			run("reflector-listing", readWithReflector(false))
		})
	}
}

// list starts the reader, and returns its later updates once it has delivered every object.
func (s subject) list(b *testing.B) (updates chan Update[[]byte], stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	defer time.AfterFunc(deadline, cancel).Stop()
	updates = make(chan Update[[]byte], 1)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(updates)
		if err := s.read(ctx, s.config, s.kind, func(update Update[[]byte]) { updates <- update }); err != nil {
			b.Error(err)
		}
	})
	if listed := len((<-updates).Objects); listed != s.kind.count {
		b.Fatalf("listed %d objects, want %d", listed, s.kind.count)
	}
	return updates, func() { cancel(); running.Wait() }
}

// BenchmarkListing measures a start: connecting, and reading every object of a kind.
func BenchmarkListing(b *testing.B) {
	eachSubject(b, func(b *testing.B, s subject) {
		var cpu time.Duration
		var peaks uint64
		for b.Loop() {
			b.StopTimer()
			runtime.GC()
			b.StartTimer()
			peaks += heapGrowth(func() {
				began := cpuTime(b)
				_, stop := s.list(b)
				stop()
				cpu += cpuTime(b) - began
			})
		}
		b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
		b.ReportMetric(float64(peaks>>10)/1024/float64(b.N), "peak-MiB")
	})
}

// BenchmarkEvent measures one change at a time, as they come in a running cluster.
func BenchmarkEvent(b *testing.B) {
	eachSubject(b, func(b *testing.B, s subject) {
		updates, stop := s.list(b)
		defer stop()
		runtime.GC()
		began := cpuTime(b)
		for b.Loop() {
			s.change(b)
			if update := <-updates; len(update.Objects) != 1 {
				b.Fatalf("an event gave %d objects", len(update.Objects))
			}
		}
		b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
	})
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// heapGrowth returns the most by which the heap, with its garbage, grew during a job.
func heapGrowth(job func()) uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before, done := heap(), make(chan struct{})
	peak := before
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for tick := time.Tick(2 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				peak = max(peak, heap())
			}
		}
	})
	job()
	close(done)
	sampler.Wait()
	return peak - before
}
