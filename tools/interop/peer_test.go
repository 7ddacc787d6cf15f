//go:build interop

package interop

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// language is an implementation of gRPC.
type language string

const (
	grpcGo language = "go"
	cCore  language = "c-core"
	node   language = "node"
	// java is its newest release, and oldJava one from before 1.68.3.
	java    language = "java"
	oldJava language = "java-old"
)

// foreign holds the languages that run in a process of their own.
var foreign = []language{cCore, node, java, oldJava}

func (l language) isJava() bool { return l == java || l == oldJava }

// call is one unary call with an empty request. The first call on a channel opens it.
type call struct {
	Channel        int               `json:"channel"`
	Target         string            `json:"target"`
	Method         string            `json:"method"`
	Headers        map[string]string `json:"headers"`
	TimeoutSeconds float64           `json:"timeoutSeconds"`
}

// result is how a call ended.
type result struct {
	backend   string
	code      codes.Code
	message   string
	setCookie string
}

// outcome is the name of the backend that answered, or else of the status code.
func (r result) outcome() string {
	if r.code != codes.OK {
		return r.code.String()
	}
	return r.backend
}

// peer is a gRPC application with one bootstrap. It is safe for concurrent use.
type peer interface {
	call(call) result
}

func (l language) start(t *testing.T, config bootstrap.Config, env ...string) peer {
	if l == grpcGo {
		return &goPeer{t: t, config: config, channels: map[int]*grpc.ClientConn{}}
	}
	return l.run(t, append(env, "GRPC_XDS_BOOTSTRAP_CONFIG="+string(config))...)
}

// run starts the program of a foreign language. Its environment must give it a bootstrap.
func (l language) run(t *testing.T, env ...string) *process {
	tools, err := filepath.Abs("../../out/tools")
	lab.Must(t, err)
	if l == node {
		return startProcess(t, append(env, "NODE_PATH="+filepath.Join(tools, "grpc-js", "node_modules")), "node", "node/peer.js")
	}
	if l.isJava() {
		release := filepath.Join(tools, "java", map[language]string{java: "new", oldJava: "old"}[l])
		if _, err := os.Stat(filepath.Join(release, "Peer.class")); err != nil {
			t.Fatalf(`gRPC for Java is not installed: %v; "make test-interop" installs it`, err)
		}
		// These options only make it start sooner.
		return startProcess(t, env, lab.FindTool(t, "java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
			"-cp", release+":"+filepath.Join(release, "*"), "Peer")
	}
	python := filepath.Join(tools, "bin", "python")
	if _, err := os.Stat(python); err != nil {
		python = "python3"
	}
	return startProcess(t, env, python, "python/peer.py")
}

// goPeer is grpc-go, in the test's own process.
type goPeer struct {
	t      *testing.T
	config bootstrap.Config

	mu       sync.Mutex
	channels map[int]*grpc.ClientConn
}

func (p *goPeer) call(c call) result {
	conn, err := p.channel(c)
	if err != nil {
		return result{code: codes.Unknown, message: err.Error()}
	}
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Duration(c.TimeoutSeconds*float64(time.Second)))
	defer cancel()
	var headers metadata.MD
	backend, err := echo.CallMethod(metadata.NewOutgoingContext(ctx, metadata.New(c.Headers)), conn, c.Method, grpc.Header(&headers))
	return result{backend, status.Code(err), status.Convert(err).Message(), strings.Join(headers.Get("set-cookie"), ",")}
}

func (p *goPeer) channel(c call) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.channels[c.Channel] == nil {
		conn, err := echo.Dial(strings.TrimPrefix(c.Target, "xds:///"), p.config)
		if err != nil {
			return nil, err
		}
		p.channels[c.Channel] = conn
		p.t.Cleanup(func() { conn.Close() })
	}
	return p.channels[c.Channel], nil
}
