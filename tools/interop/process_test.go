//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// command is a line of JSON on a process's input. The process runs commands
// concurrently, and exits when its input ends. Each kind of command has a field.
type command struct {
	ID    int   `json:"id"`
	Call  call  `json:"call,omitzero"`
	Serve serve `json:"serve,omitzero"`
}

// serve starts an xDS-enabled server, which answers one method with one response.
type serve struct {
	Address  string `json:"address"`
	Method   string `json:"method"`
	Response []byte `json:"response"`
}

// reply is the line of JSON that a process prints when a command is done.
type reply struct {
	ID        int        `json:"id"`
	Code      codes.Code `json:"code"`
	Message   string     `json:"message"`
	Body      []byte     `json:"body"`
	SetCookie string     `json:"setCookie"`
}

// process is a peer in another language.
type process struct {
	input   io.Writer
	exited  chan struct{}
	writing sync.Mutex

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan reply
}

func startProcess(t *testing.T, env []string, interpreter string, args ...string) *process {
	script := args[len(args)-1]
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), interpreter, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, env...)
	cmd.Stderr = &log
	input, err := cmd.StdinPipe()
	lab.Must(t, err)
	output, err := cmd.StdoutPipe()
	lab.Must(t, err)
	if err := cmd.Start(); err != nil {
		t.Fatalf(`%v; "make test-interop" installs the clients`, err)
	}
	p := &process{input: input, exited: make(chan struct{}), waiting: map[int]chan reply{}}
	go func() {
		defer close(p.exited)
		err := p.deliver(json.NewDecoder(output))
		if t.Context().Err() == nil {
			t.Errorf("%s stopped answering: %v", script, err)
		}
	}()
	t.Cleanup(func() {
		<-p.exited
		_ = cmd.Wait() // the end of the test has killed it
		if t.Failed() {
			t.Logf("%s printed:\n%.4000s", script, &log)
		}
	})
	return p
}

func (p *process) deliver(replies *json.Decoder) error {
	for {
		var r reply
		if err := replies.Decode(&r); err != nil {
			return err
		}
		p.mu.Lock()
		waiter, ok := p.waiting[r.ID]
		delete(p.waiting, r.ID)
		p.mu.Unlock()
		if !ok {
			return fmt.Errorf("a reply to the unknown command %d", r.ID)
		}
		waiter <- r
	}
}

func (p *process) do(c command) (reply, error) {
	done := make(chan reply, 1)
	p.mu.Lock()
	p.lastID++
	c.ID = p.lastID
	p.waiting[c.ID] = done
	p.mu.Unlock()

	p.writing.Lock()
	err := json.NewEncoder(p.input).Encode(c)
	p.writing.Unlock()
	if err != nil {
		return reply{}, err
	}
	select {
	case r := <-done:
		return r, nil
	case <-p.exited:
		return reply{}, io.ErrUnexpectedEOF
	case <-time.After(2 * time.Minute): // Longer than any call's deadline.
		return reply{}, os.ErrDeadlineExceeded
	}
}

func (p *process) call(c call) result {
	var response testpb.SimpleResponse
	r, err := p.do(command{Call: c})
	if err == nil {
		err = proto.Unmarshal(r.Body, &response)
	}
	if err != nil {
		return result{code: codes.Unknown, message: err.Error()}
	}
	return result{response.GetHostname(), r.Code, r.Message, r.SetCookie}
}
