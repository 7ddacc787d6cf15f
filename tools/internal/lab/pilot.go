package lab

import (
	"encoding/json"
	"errors"
	"net/http"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Pilot is a `pilotd discovery` process. A race report or a panic in its log
// fails the test, and a failed test shows the log.
type Pilot struct {
	// The addresses that it listens on, the same in each of its lives.
	GRPCAddr, SecureAddr, HTTPAddr, MonitoringAddr string

	t    T
	proc process
}

// StartPilot starts pilotd with the given flags on free ports, and waits until it is ready.
func StartPilot(t T, flags ...string) *Pilot {
	t.Helper()
	p := NewPilot(t, flags...)
	p.Start()
	return p
}

// NewPilot chooses pilotd's ports but does not start it.
func NewPilot(t T, flags ...string) *Pilot {
	p := &Pilot{GRPCAddr: NewAddr(), SecureAddr: NewAddr(), HTTPAddr: NewAddr(), MonitoringAddr: NewAddr(), t: t}
	p.proc = process{name: "pilotd", args: append([]string{
		"discovery", "--grpcAddr", p.GRPCAddr, "--secureGRPCAddr", p.SecureAddr, "--httpAddr", p.HTTPAddr, "--monitoringAddr", p.MonitoringAddr,
		"--httpsAddr=",
	}, flags...)}
	p.proc.endWith(t)
	return p
}

// Start starts pilotd, also after Stop or Kill, and waits until it is ready.
func (p *Pilot) Start() {
	p.t.Helper()
	p.Launch()
	p.WaitReady()
}

// Launch starts pilotd and waits only until it is alive.
func (p *Pilot) Launch() {
	p.t.Helper()
	Must(p.t, p.proc.start())
	Must(p.t, p.proc.await(func() error { return httpOK(p.url("/livez")) }))
}

// WaitReady waits until /ready answers 200.
func (p *Pilot) WaitReady() {
	p.t.Helper()
	Must(p.t, p.proc.await(func() error { return httpOK(p.url("/ready")) }))
}

// Stop sends SIGTERM and expects a clean exit.
func (p *Pilot) Stop() {
	p.t.Helper()
	if err := p.proc.stop(syscall.SIGTERM); err != nil {
		p.t.Fatalf("pilotd did not exit cleanly on SIGTERM: %v", err)
	}
}

// Kill sends SIGKILL and waits for the process to go.
func (p *Pilot) Kill() { p.proc.kill() }

// Log returns all that pilotd has printed.
func (p *Pilot) Log() string { return p.proc.log.String() }

func (p *Pilot) url(path string) string {
	if strings.HasPrefix(path, "/ready") || strings.HasPrefix(path, "/livez") {
		return "http://" + p.HTTPAddr + path
	}
	return "http://" + p.MonitoringAddr + path
}

// Get fetches a path from whichever port serves it.
func (p *Pilot) Get(path string) (status int, body string) {
	p.t.Helper()
	status, body, err := httpGet(p.url(path))
	Must(p.t, err)
	return status, body
}

func (p *Pilot) getOK(path string) string {
	p.t.Helper()
	status, body := p.Get(path)
	if status != http.StatusOK {
		p.t.Fatalf("GET %s: %d %s", path, status, body)
	}
	return body
}

// GetJSON decodes the answer at path into out.
func (p *Pilot) GetJSON(path string, out any) {
	p.t.Helper()
	Must(p.t, json.Unmarshal([]byte(p.getOK(path)), out))
}

// ExpectBody waits until the answer at path holds every one of the texts.
func (p *Pilot) ExpectBody(path string, texts ...string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		p.t.Helper()
		body := p.getOK(path)
		for _, text := range texts {
			if !strings.Contains(body, text) {
				return errors.New(path + " lacks " + text + ":\n" + body)
			}
		}
		return nil
	})
}

// Metric sums the series of a metric that have all the given labels, as in
// Metric("pilot_xds_pushes", "type=eds"). A histogram gives its count.
func (p *Pilot) Metric(name string, labels ...string) float64 {
	p.t.Helper()
	return sumMetric(p.t, p.getOK("/metrics"), name, labels)
}

func sumMetric(t T, page, name string, labels []string) float64 {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	Must(t, err)
	var sum float64
	for _, m := range families[name].GetMetric() {
		lacks := func(label string) bool {
			return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName()+"="+l.GetValue() == label })
		}
		if !slices.ContainsFunc(labels, lacks) {
			sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// RunPilotd runs a pilotd command to its end. As in a shell, leading NAME=VALUE
// arguments go to its environment.
func RunPilotd(t T, args ...string) Result {
	t.Helper()
	env, args := splitEnv(args)
	var stdout, stderr strings.Builder
	cmd := command("pilotd", args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), &stdout, &stderr
	runtime.LockOSThread() // see dieWithParent
	defer runtime.UnlockOSThread()
	Must(t, cmd.Start())
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) {
		t.Fatalf("pilotd %q did not exit by itself: %v\n%s", args, err, &stderr)
	}
	checkLog(t, "pilotd", stderr.String())
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

func splitEnv(args []string) (env, rest []string) {
	for len(args) > 0 && strings.Contains(args[0], "=") && !strings.HasPrefix(args[0], "-") {
		env, args = append(env, args[0]), args[1:]
	}
	return env, args
}
