package probe

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// ServeHTTP runs the check, and answers 200 "ok" or 503 and the cause, in plain text.
func (c Check) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := c(r.Context()); err != nil {
		respond(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	respond(w, http.StatusOK, "ok")
}

func respond(w http.ResponseWriter, status int, lines ...string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	fmt.Fprintln(w, strings.Join(lines, "\n"))
}

// Set is an [http.Handler] for named checks. The zero value is an empty set.
//
//	/livez        200; it runs no check
//	/readyz       200 if every check passes, else 503 and a line for each check
//	/readyz/NAME  200 if that check passes, else 503 and the cause
//
// On /readyz, ?verbose lists the checks even if all pass, and ?exclude=NAME,
// which may be repeated, leaves one out. Any other path is 404.
type Set struct {
	mu     sync.Mutex
	checks map[string]Check
}

// setTimeout is the longest that a Set lets a check run.
const setTimeout = 5 * time.Second

// Add adds a check, which gets at most five seconds for each run. It panics if
// the name is taken or empty, or holds a slash, a comma or a space.
func (s *Set) Add(name string, check Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name == "" || strings.ContainsAny(name, "/, ") || s.checks[name] != nil {
		panic(fmt.Sprintf("probe: check name %q is invalid or taken", name))
	}
	if s.checks == nil {
		s.checks = map[string]Check{}
	}
	s.checks[name] = Within(setTimeout, check)
}

// ServeHTTP serves the paths that [Set] lists.
func (s *Set) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	checks := maps.Clone(s.checks)
	s.mu.Unlock()

	name, named := strings.CutPrefix(r.URL.Path, "/readyz/")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		respond(w, http.StatusMethodNotAllowed, "use GET")
	case r.URL.Path == "/livez":
		respond(w, http.StatusOK, "ok")
	case r.URL.Path == "/readyz":
		serveAll(w, r, checks)
	case named && checks[name] != nil:
		checks[name].ServeHTTP(w, r)
	default:
		respond(w, http.StatusNotFound, "no such probe; /readyz?verbose lists the checks")
	}
}

func serveAll(w http.ResponseWriter, r *http.Request, checks map[string]Check) {
	query := r.URL.Query()
	excluded := strings.FieldsFunc(strings.Join(query["exclude"], ","), func(r rune) bool { return r == ',' })
	lines, passed := runAll(r.Context(), checks, excluded)
	for _, name := range excluded {
		if checks[name] == nil {
			lines = append(lines, fmt.Sprintf("warn: no check named %q to exclude", name))
		}
	}
	switch {
	case !passed:
		respond(w, http.StatusServiceUnavailable, append(lines, "readyz check failed")...)
	case query.Has("verbose"):
		respond(w, http.StatusOK, append(lines, "readyz check passed")...)
	default:
		respond(w, http.StatusOK, "ok")
	}
}

// runAll runs the checks concurrently, and returns a line for each, by name.
func runAll(ctx context.Context, checks map[string]Check, excluded []string) (lines []string, passed bool) {
	names := slices.Sorted(maps.Keys(checks))
	errs := make([]error, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		if !slices.Contains(excluded, name) {
			running.Go(func() { errs[i] = checks[name](ctx) })
		}
	}
	running.Wait()

	passed = true
	for i, name := range names {
		switch {
		case slices.Contains(excluded, name):
			lines = append(lines, "[+]"+name+" excluded: ok")
		case errs[i] == nil:
			lines = append(lines, "[+]"+name+" ok")
		default:
			passed = false
			// One line each, so that a cause cannot pass for another check's result.
			cause := strings.NewReplacer("\n", " ", "\r", " ").Replace(errs[i].Error())
			lines = append(lines, "[-]"+name+" failed: "+cause)
		}
	}
	return lines, passed
}
