package lab

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/pilotd/pilotd/bootstrap"
)

// Agent is a `pilotd agent` process.
type Agent struct {
	// ReadyURL is its readiness probe, and BootstrapFile the file that it writes.
	ReadyURL, BootstrapFile string

	t    T
	proc process
}

// StartAgent starts an agent with a port and a bootstrap path of its own, and waits
// until it is ready. As in a shell, leading NAME=VALUE arguments go to its environment.
func StartAgent(t T, args ...string) *Agent {
	t.Helper()
	a := NewAgent(t, args...)
	a.Start()
	return a
}

// NewAgent is [StartAgent] without the start.
func NewAgent(t T, args ...string) *Agent {
	addr := NewAddr()
	a := &Agent{ReadyURL: "http://" + addr + "/healthz/ready", BootstrapFile: filepath.Join(t.TempDir(), "proxy", "bootstrap.json"), t: t}
	env, flags := splitEnv(args)
	a.proc = process{
		name: "pilotd",
		args: append([]string{"agent", "--statusAddr", addr}, flags...),
		env:  append([]string{"GRPC_XDS_BOOTSTRAP=" + a.BootstrapFile}, env...),
	}
	a.proc.endWith(t)
	return a
}

// Start starts the agent, also after Stop or Kill, and waits until it is ready.
func (a *Agent) Start() {
	a.t.Helper()
	a.Launch()
	Must(a.t, a.proc.await(a.Ready))
}

// Launch starts the agent and does not wait.
func (a *Agent) Launch() {
	a.t.Helper()
	Must(a.t, a.proc.start())
}

// Ready returns nil if the readiness probe passes, and else its status and answer.
func (a *Agent) Ready() error { return httpOK(a.ReadyURL) }

// Dial returns a client of xds:///target that is set up from the agent's bootstrap file.
func (a *Agent) Dial(target string) *Client {
	a.t.Helper()
	return Dial(a.t, target, a.config())
}

func (a *Agent) config() bootstrap.Config {
	a.t.Helper()
	data, err := os.ReadFile(a.BootstrapFile)
	Must(a.t, err)
	return data
}

// Stop sends SIGTERM and expects a clean exit.
func (a *Agent) Stop() {
	a.t.Helper()
	if err := a.proc.stop(syscall.SIGTERM); err != nil {
		a.t.Fatalf("the agent did not exit cleanly on SIGTERM: %v", err)
	}
}

// Kill sends SIGKILL and waits for the process to go.
func (a *Agent) Kill() { a.proc.kill() }

// Log returns all that the agent has printed.
func (a *Agent) Log() string { return a.proc.log.String() }
