package config

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// numbered repeats a format, which takes the number of each copy.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

const numberedWorkload = "- apiVersion: networking.istio.io/v1\n  kind: WorkloadEntry\n  metadata:\n    name: vm%d\n  spec:\n    address: ::1\n"

func listYAML(objects int) string {
	return "apiVersion: v1\nitems:\n" + numbered(objects, numberedWorkload) + "kind: List\n"
}

func entryYAML(name string, hosts, ports, endpoints int) string {
	return fmt.Sprintf("---\n{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: %s}, spec: {resolution: DNS, hosts: [%s], ports: [%s], endpoints: [%s]}}\n",
		name, numbered(hosts, "h%d.example,"), numbered(ports, "{name: p%d, number: %[1]d},"), numbered(endpoints, "{address: e%d.example},"))
}

func regexYAML(count int, expression string) string {
	return spoil(routeYAML, "[{route", "[{match: ["+numbered(count, "{uri: {regex: '"+expression+"%d'}},")+"], route")
}

func TestInputPastALimitIsRefusedCheaply(t *testing.T) {
	budget := uint64(128)
	// The race detector makes sync.Pool drop what it is given, so each match of a regex allocates anew.
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		budget *= 8
	}
	for name, c := range map[string]struct{ text, cause string }{
		"a long list":           {strings.Repeat("- a\n", 15<<18), "more than 1000000 keys and values"},
		"a long List":           {listYAML(130_000), "more than 1000000 keys and values"},
		"a long flow list":      {"a: [" + strings.Repeat("'a':b,", 200_000) + "]", "document has more than 250000 keys and values"},
		"a long text, aliased":  {serviceYAML + "  subjectAltNames: [&a " + strings.Repeat("a", 1<<20) + strings.Repeat(",*a", 100) + "]", "more than 16 MiB"},
		"a large entry":         {entryYAML("a", 1000, 10, 1000), "1000 hosts times 10 ports times 1000 endpoints is more than 250000"},
		"large entries":         {numbered(5, entryYAML("e%d", 50, 10, 500)), "earlier ServiceEntries"},
		"many hosts":            {numbered(2, entryYAML("e%d", 16_000, 1, 1)), "more than 30000 hosts"},
		"repeats":               {regexYAML(100, strings.Repeat("[a-z]{1000}", 90)), "too heavy"},
		"ranges in either case": {regexYAML(100, "(?i)"+strings.Repeat(`[B-\x{1e942}]`, 2)), "too heavy"},
		"many expressions":      {regexYAML(100, strings.Repeat("[a-z]{1000}", 9)), "more than 500000 instructions"},
		"many faults":           {numbered(1100, spoil(spoil(serviceYAML, "echo}", "e%d}"), "echo.example.com", strings.Repeat("a!,", 20))+"---\n"), "more than 20000 findings"},
	} {
		data := []byte(c.text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		file := ParseFile("f.yaml", "c", data)
		runtime.ReadMemStats(&after)
		if got, spent := allFindings(file), (after.TotalAlloc-before.TotalAlloc)>>20; !strings.Contains(got, c.cause) || spent > budget {
			t.Errorf("%s: allocated %d MiB for %.200s, want %q", name, spent, got, c.cause)
		}
	}
}

func TestALongListIsReadInBatches(t *testing.T) {
	const objects, linesEach = 20_000, 6
	text := spoil(listYAML(objects), "vm20000\n", "vm20000\n    labelz: {}\n")
	file := ParseFile("f.yaml", "c", []byte(text))
	want := fmt.Sprintf("[f.yaml:%d: WorkloadEntry default/vm20000: metadata.labelz", objects*linesEach+1)
	if got := allFindings(file); len(file.Results) != objects || file.Partial || !strings.HasPrefix(got, want) {
		t.Errorf("got %d objects and %.300s", len(file.Results), got)
	}
}

func TestOtherFilesDoNotWaitForALargeOne(t *testing.T) {
	t.Chdir(t.TempDir())
	o, release := newObserved(), make(chan struct{})
	f := newFolder(o.Store, sourceID{}, func(path, cluster string, data []byte) File {
		if path == "large.yaml" {
			<-release
		}
		return ParseFile(path, cluster, data)
	})
	now := time.Now()
	pass := func(d time.Duration) {
		for _, step := range []time.Duration{0, d} {
			now = now.Add(step)
			l, err := listFolder(".", func(string) {})
			must(t, err)
			f.sync(l, nil, now)
		}
	}
	write(t, "a.yaml", workloadYAML("a", "::1"))
	pass(settleTime)
	// The object moves into the large file, and must not be missing while that is read.
	write(t, "large.yaml", workloadYAML("a", "::2")+strings.Repeat("#", largeFileBytes))
	write(t, "a.yaml", workloadYAML("b", "::3"))
	pass(settleTime)
	pass(2 * removalGrace)
	o.expect(t, "a=::1", "a=::1 b=::3")
	for close(release); len(o.history()) < 3; runtime.Gosched() {
		pass(0)
	}
	o.expect(t, "a=::1", "a=::1 b=::3", "a=::2 b=::3")
}

func BenchmarkParseFile(b *testing.B) {
	for name, text := range map[string]func(scale int) string{
		"List":         func(scale int) string { return listYAML(3000 * scale) },
		"ListOf15MB":   func(scale int) string { return strings.Repeat("- a\n", 375_000*scale) },
		"ServiceEntry": func(scale int) string { return entryYAML("a", 100*scale, 10, 100*scale) },
		"HeavyRegexes": func(scale int) string { return regexYAML(10*scale, strings.Repeat("[a-z]{1000}", 90)) },
		"UnknownKeys":  func(scale int) string { return serviceYAML + numbered(10_000*scale, "  endpoint%d: 1\n") },
	} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", name, scale), func(b *testing.B) {
				data := []byte(text(scale))
				for b.ReportAllocs(); b.Loop(); {
					ParseFile("f.yaml", "c", data)
				}
			})
		}
	}
}

func BenchmarkSuggest(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			known := strings.Fields(numbered(count, "service-%d.shop.svc.cluster.local "))
			for b.Loop() {
				suggest.Hint("servce-77.shop.svc.cluster.local", known)
			}
		})
	}
}

// Most of an edit's time is the wait for the file to settle, so the allocations say more of its cost.
func BenchmarkEditInAFolder(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			dir, log := b.TempDir(), slog.New(slog.DiscardHandler)
			save := func(i int, address string) {
				path := filepath.Join(dir, fmt.Sprint(i, ".yaml"))
				if err := os.WriteFile(path, []byte(workloadYAML(fmt.Sprint("vm", i), address)), 0o600); err != nil {
					b.Fatal(err)
				}
			}
			for i := range count {
				save(i, "::1")
			}
			store, changed := NewStore(model.NewFindings(log), "local"), make(chan struct{}, 1)
			if err := WatchDir(b.Context(), dir, store, store.findings, log); err != nil {
				b.Fatal(err)
			}
			store.Observe(func([]Change) { changed <- struct{}{} })
			<-changed
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				save(0, fmt.Sprintf("::2:%x", i%0xffff))
				<-changed
			}
		})
	}
}
