package lab

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// process is a server that can be started again and again with the same
// arguments. Its log spans all its lives.
type process struct {
	name string
	args []string
	env  []string
	dir  string
	log  syncBuffer
	// label stands in for name in messages.
	label string
	// isInit gives it a PID namespace, as a container has.
	isInit bool

	cmd    *exec.Cmd
	exited chan struct{}
	err    error // how the last life ended; read it only after exited is closed
}

func (p *process) String() string { return cmp.Or(p.label, p.name) }

func command(name string, args ...string) *exec.Cmd {
	dependOnSources()
	if !filepath.IsAbs(name) {
		name = provided(name)
	}
	cmd := exec.Command(name, args...)
	// The developer's own surroundings must not change what pilotd does.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

func (p *process) start() error {
	if p.running() {
		return fmt.Errorf("%s is already running", p)
	}
	cmd, started, exited := command(p.name, p.args...), make(chan error), make(chan struct{})
	cmd.Dir = p.dir
	if p.isInit {
		asInit(cmd.SysProcAttr)
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, p.env...), &p.log, &p.log
	go func() {
		runtime.LockOSThread() // see dieWithParent
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(exited)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	return nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// await polls check for as long as the process lives.
func (p *process) await(check func() error) error {
	err := poll(func() error {
		if !p.running() {
			return hopeless{fmt.Errorf("it exited (%v)", p.cmd.ProcessState)}
		}
		return check()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w\n%s", p, err, p.logTail())
	}
	return nil
}

// stop sends sig and returns how the process ended.
func (p *process) stop(sig os.Signal) error {
	if p.cmd == nil {
		return nil
	}
	_ = p.cmd.Process.Signal(sig) // fails only once the process is gone
	select {
	case <-p.exited:
		return p.err
	case <-time.After(patience):
		p.kill()
		return fmt.Errorf("%s was still running %v after the signal %q", p, patience, sig)
	}
}

func (p *process) kill() {
	if p.running() {
		_ = p.cmd.Process.Kill() // fails only once the process is gone
		<-p.exited
	}
}

// endWith kills the process when t ends, and shows its log if t failed.
func (p *process) endWith(t T) {
	t.Cleanup(func() {
		p.kill()
		checkLog(t, p.String(), p.log.String())
		if t.Failed() {
			t.Logf("the end of %s's log:\n%s", p, p.logTail())
		}
	})
}

// checkLog fails t on a race report or a panic, which a test might not otherwise notice.
func checkLog(t T, name, log string) {
	for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if i := strings.Index("\n"+log, sign); i >= 0 {
			t.Errorf("%s reported:\n%.8000s", name, log[max(0, i-1):])
		}
	}
}

func (p *process) logTail() string {
	lines := strings.Split(p.log.String(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "\n")
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// plainHTTP keeps no connection open, so that none outlives a killed server.
var plainHTTP = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

func httpGet(url string) (status int, body string, err error) {
	response, err := plainHTTP.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func httpOK(url string) error {
	status, body, err := httpGet(url)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("GET %s: %d %s", url, status, body)
	}
	return err
}
