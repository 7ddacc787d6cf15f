package probe_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pkg/probe"
)

var errDown = errors.New("down")

func returning(err error) probe.Check { return func(context.Context) error { return err } }

// deaf ignores its context, and returns only when the test ends.
func deaf(t *testing.T) probe.Check {
	return func(context.Context) error { <-t.Context().Done(); return nil }
}

func TestWithin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		afterDeadline := func(err error) probe.Check {
			return func(ctx context.Context) error { <-ctx.Done(); time.Sleep(time.Millisecond); return err }
		}
		for name, tc := range map[string]struct {
			check probe.Check
			want  error
		}{
			"pass":         {returning(nil), nil},
			"deaf":         {deaf(t), context.DeadlineExceeded},
			"late pass":    {afterDeadline(nil), context.DeadlineExceeded},
			"late failure": {afterDeadline(errDown), errDown},
		} {
			if err := probe.Within(time.Second, tc.check)(t.Context()); !errors.Is(err, tc.want) {
				t.Errorf("%s: got %v, want %v", name, err, tc.want)
			}
		}
	})
}

func TestSharedRunsOnceForAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		check := probe.Shared(time.Minute, time.Second, func(ctx context.Context) error {
			time.Sleep(3 * time.Second)
			return errors.Join(ctx.Err(), fmt.Errorf("run %d", runs.Add(1)))
		})
		expect := func(want string) {
			if err := check(t.Context()); err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := check(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the caller that left got %v", err)
		}
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { expect("run 1") })
		}
		callers.Wait()
		time.Sleep(time.Second - time.Nanosecond)
		expect("run 1")
		time.Sleep(time.Nanosecond)
		expect("run 2")
	})
}

func TestSet(t *testing.T) {
	var set probe.Set
	set.Add("sync", returning(nil))
	set.Add("etcd", returning(errors.New("<b>\n[+]x ok")))
	for target, want := range map[string]string{
		"/livez":                            "200 ok\n",
		"/readyz":                           "503 [-]etcd failed: <b> [+]x ok\n[+]sync ok\nreadyz check failed\n",
		"/readyz?exclude=etcd":              "200 ok\n",
		"/readyz?exclude=sync&exclude=etcd": "200 ok\n",
		"/readyz?verbose&exclude=etcd,typo": "200 [+]etcd excluded: ok\n[+]sync ok\nwarn: no check named \"typo\" to exclude\nreadyz check passed\n",
		"/readyz/sync":                      "200 ok\n",
		"/readyz/etcd?exclude=etcd":         "503 <b>\n[+]x ok\n",
		"/readyz/typo":                      "404 ",
		"/readyz/":                          "404 ",
		"/other":                            "404 ",
	} {
		w := httptest.NewRecorder()
		set.ServeHTTP(w, httptest.NewRequest("GET", target, nil))
		if got := fmt.Sprint(w.Code, " ", w.Body); !strings.HasPrefix(got, want) {
			t.Errorf("GET %s = %q, want %q", target, got, want)
		}
		if got := w.Header().Get("Content-Type"); !strings.HasPrefix(got, "text/plain") {
			t.Errorf("GET %s has type %s", target, got)
		}
	}
}

func TestSetRunsDeafChecksTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var set probe.Set
		set.Add("a", deaf(t))
		set.Add("b", deaf(t))
		start, w := time.Now(), httptest.NewRecorder()
		set.ServeHTTP(w, httptest.NewRequest("GET", "/readyz", nil))
		if took := time.Since(start); took > 6*time.Second || strings.Count(w.Body.String(), "no result within 5s") != 2 {
			t.Errorf("after %s: %s", took, w.Body)
		}
	})
}

func TestSchedule(t *testing.T) {
	for name, tc := range map[string]struct {
		schedule probe.Schedule
		runs     string // + passes, - fails, ? takes too long
		want     []string
	}{
		"defaults":      {probe.Schedule{}, "+--+---+", []string{"0s true", "1m0s false", "1m10s true"}},
		"never healthy": {probe.Schedule{}, "-------", []string{"20s false"}},
		"timeout":       {probe.Schedule{FailureThreshold: 1}, "+?+", []string{"0s true", "11s false", "20s true"}},
		"thresholds": {
			probe.Schedule{InitialDelay: 5 * time.Second, Period: time.Second, SuccessThreshold: 2, FailureThreshold: 2},
			"+-++-++--+--", []string{"8s true", "13s false"},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			start, runs := time.Now(), tc.runs
			var got []string
			tc.schedule.Run(ctx, func(ctx context.Context) error {
				if runs == "" {
					stop()
					return ctx.Err()
				}
				run := runs[0]
				runs = runs[1:]
				if run == '?' {
					<-ctx.Done()
				}
				if run == '+' {
					return nil
				}
				return errDown
			}, func(err error) { got = append(got, fmt.Sprint(time.Since(start), err == nil)) })
			if !slices.Equal(got, tc.want) {
				t.Errorf("%s: got %q, want %q", name, got, tc.want)
			}
		})
	}
}
