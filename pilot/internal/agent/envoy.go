package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	drainInterval = 100 * time.Millisecond
	// idlePatience is how long HTTP connections that carry no request delay the end. Envoy closes one only with a response.
	idlePatience = 5 * time.Second
	// exitPatience is how long Envoy has to flush its logs before it is killed.
	exitPatience = 3 * time.Second
)

var errShuttingDown = errors.New("shutting down")

// envoy runs the sidecar's Envoy as a child of the agent.
type envoy struct {
	Sidecar
	workload      Workload
	bootstrapFile string
	admin         envoyAdmin
	log           *slog.Logger
	// certified is closed once SDS has a certificate.
	certified <-chan struct{}
	// beforeDrain, unless it is nil, returns once callers have been told to go elsewhere.
	beforeDrain func()

	draining atomic.Bool
	// alive ends when Envoy has exited, or will never start.
	alive  context.Context
	exited context.CancelFunc
}

func newEnvoy(options Options, log *slog.Logger) (*envoy, error) {
	if _, err := exec.LookPath(options.Sidecar.Envoy); err != nil {
		return nil, fmt.Errorf("--envoy: %w", err)
	}
	switch server := options.Workload.ServerURI; {
	case len(options.Workload.IPs) == 0:
		return nil, errors.New("--envoy needs the workload's addresses in --ip or $INSTANCE_IP")
	case !isHostPort(server):
		return nil, fmt.Errorf("server address %q: --envoy needs HOST:PORT", server)
	}
	e := &envoy{
		Sidecar: options.Sidecar, workload: options.Workload, bootstrapFile: options.BootstrapFile, log: log,
		admin: newEnvoyAdmin(net.JoinHostPort(adminHost, strconv.Itoa(AdminPort))),
	}
	e.alive, e.exited = context.WithCancel(context.Background())
	return e, nil
}

func (e *envoy) writeBootstrap(xds, sdsSocket string) error {
	sds, err := filepath.Abs(sdsSocket)
	if err != nil {
		return err
	}
	config, err := envoyBootstrap(e.workload, e.Sidecar, xds, sds)
	if err != nil {
		return err
	}
	if err := config.WriteFile(e.bootstrapFile); err != nil {
		return fmt.Errorf("%w; --bootstrap chooses another path", err)
	}
	e.log.Info("wrote Envoy's bootstrap", "file", e.bootstrapFile, "name", e.workload.Name, "namespace", e.workload.Namespace)
	return nil
}

// supportedBy returns Envoy's task, and the services made to last until Envoy has exited.
func (e *envoy) supportedBy(services []task) []task {
	tasks := []task{e.run}
	for _, service := range services {
		tasks = append(tasks, func(context.Context) error { return service(e.alive) })
	}
	return tasks
}

// run fails if Envoy exits before ctx ends, so that the kubelet restarts the container.
func (e *envoy) run(ctx context.Context) error {
	defer e.exited()
	// Envoy would give up on a secret after 15 s, and start without it.
	select {
	case <-e.certified:
	case <-ctx.Done():
		return nil
	}
	// The child is killed when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := e.command()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting Envoy: %w", err)
	}
	e.log.Info("started Envoy", "pid", cmd.Process.Pid)
	defer context.AfterFunc(ctx, func() {
		if e.beforeDrain != nil {
			e.beforeDrain()
		}
		e.drain()
		// Both fail only if Envoy has exited.
		_ = cmd.Process.Signal(syscall.SIGTERM)
		time.AfterFunc(exitPatience, func() { _ = cmd.Process.Kill() })
	})()
	_ = cmd.Wait() // ProcessState says how it ended
	if ctx.Err() == nil {
		return fmt.Errorf("the sidecar's Envoy ended: %s", cmd.ProcessState)
	}
	return nil
}

func (e *envoy) command() *exec.Cmd {
	family := "v4"
	if e.workload.IPs[0].Is6() {
		family = "v6"
	}
	args := []string{
		"--config-path", e.bootstrapFile, "--disable-hot-restart", "--local-address-ip-version", family,
		"--drain-strategy", "immediate", "--drain-time-s", strconv.Itoa(int(e.config.drainDuration().Seconds())),
		"--file-flush-interval-msec", "1000", "--log-level", e.LogLevel,
	}
	if e.ComponentLogLevel != "" {
		args = append(args, "--component-log-level", e.ComponentLogLevel)
	}
	if workers := e.config.concurrency(); workers > 0 {
		args = append(args, "--concurrency", strconv.Itoa(workers))
	}
	cmd := exec.Command(e.Envoy, args...)
	cmd.Env = append(os.Environ(), e.workload.envoyEnvironment(os.Getenv)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, childAttributes()
	return cmd
}

// ready says why the sidecar should get no traffic, if so.
func (e *envoy) ready(ctx context.Context) error {
	if e.draining.Load() {
		return errShuttingDown
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return e.admin.ready(ctx)
}

// beginDrain makes the sidecar unready for good, and turns callers away. The application can still call out.
func (e *envoy) beginDrain() error {
	e.draining.Store(true)
	ctx, cancel := context.WithTimeout(e.alive, requestTimeout)
	defer cancel()
	return e.admin.drain(ctx, e.Gateway)
}

// drain returns when Envoy's connections have ended, or at terminationDrainDuration.
func (e *envoy) drain() {
	ctx, cancel := context.WithTimeout(e.alive, e.config.terminationDrain())
	defer cancel()
	if err := e.beginDrain(); err != nil {
		e.log.Warn("cannot drain Envoy", "err", err)
	}
	for start := time.Now(); ; {
		open, idle, err := e.admin.connections(ctx)
		// With no admin port, Envoy has not come far enough to have connections.
		if errors.Is(err, syscall.ECONNREFUSED) || err == nil && (open == 0 || idle && time.Since(start) > idlePatience) {
			e.log.Info("drained", "idleConnections", open)
			return
		}
		select {
		case <-ctx.Done():
			e.log.Warn("stopping Envoy before its connections have ended", "terminationDrainDuration", e.config.terminationDrain())
			return
		case <-time.After(drainInterval):
		}
	}
}
