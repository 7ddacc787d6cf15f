package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// subject is a control plane to measure: any program that starts as `pilotd discovery` does.
type subject struct {
	name, path string
	env        []string
}

// istiodTuning takes out istiod's waits, at the cost of more pushes.
var istiodTuning = []string{"PILOT_DEBOUNCE_AFTER=1ms", "PILOT_ENABLE_EDS_DEBOUNCE=false", "PILOT_MAX_REQUESTS_PER_SECOND=5000"}

// running is a subject's process.
type running struct {
	t                         lab.T
	pid                       int
	plain, secure, monitoring string
}

func (s subject) start(t lab.T, sources ...string) running {
	r := running{t: t, plain: lab.NewAddr(), secure: lab.NewAddr(), monitoring: lab.NewAddr()}
	probes := lab.NewAddr()
	args := append([]string{
		"discovery", "--grpcAddr", r.plain, "--secureGRPCAddr", r.secure, "--httpAddr", probes, "--monitoringAddr", r.monitoring,
		"--httpsAddr", lab.NewAddr(),
	}, sources...)
	t.Logf("%s: starting, with profiles at http://%s/debug/pprof/ in this network namespace", s.name, r.monitoring)
	r.pid = lab.StartProgram(t, s.path, args, s.env, "http://"+probes+"/ready").PID()
	return r
}

// cpu returns the time that all of the process's threads have run, in user and kernel mode.
func (r running) cpu() time.Duration {
	const schedulerClock = 2
	var spent unix.Timespec
	lab.Must(r.t, unix.ClockGettime(int32(^r.pid<<3|schedulerClock), &spent))
	return time.Duration(spent.Nano())
}

// settle waits until the process is nearly idle, so that one step's work is not charged to the next.
func (r running) settle() {
	const window = 300 * time.Millisecond
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		before := r.cpu()
		if time.Sleep(window); r.cpu()-before < window/20 {
			return
		}
	}
}

// spending returns the CPU time of an action and of the work that it leaves behind.
func (r running) spending(action func()) time.Duration {
	r.settle()
	before := r.cpu()
	action()
	r.settle()
	return r.cpu() - before
}

// memory reads a line of /proc/PID/status, in MiB.
func (r running) memory(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.pid))
	lab.Must(r.t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	lab.Must(r.t, err)
	return kibibytes / 1024
}
