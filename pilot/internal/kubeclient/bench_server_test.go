package kubeclient

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// serveEnv makes the test binary an API server for the kind that it names.
const serveEnv = "KUBECLIENT_BENCH_SERVE"

// benchServer is an API server in another process, so that its CPU and heap are not counted.
// It answers from encoded objects, over HTTP/2 and TLS.
type benchServer struct {
	config  *rest.Config
	changes io.Writer
}

func startBenchServer(b *testing.B, kind benchKind) benchServer {
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), serveEnv+"="+kind.resource.Plural), os.Stderr
	in, err := cmd.StdinPipe()
	must(b, err)
	out, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() {
		must(b, in.Close())
		must(b, cmd.Wait())
	})
	config := &rest.Config{QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	_, err = fmt.Fscanln(out, &config.Host)
	must(b, err)
	return benchServer{config, in}
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// change sends one event to the open watch.
func (s benchServer) change(b *testing.B) {
	_, err := io.WriteString(s.changes, "\n")
	must(b, err)
}

// serveKind prints its address, and then sends an event for each line of standard input.
func serveKind(kind benchKind) {
	var objects, added [][]byte
	for i := range kind.count {
		objects = append(objects, kind.encode(i))
		added = append(added, kind.event(watch.Added, objects[i]))
	}
	whole, modified, changes := kind.list(objects, ""), kind.event(watch.Modified, objects[0]), make(chan struct{})
	var pages [][]byte
	for page := range slices.Chunk(objects, pageSize) {
		next := strconv.Itoa(len(pages) + 1)
		if (len(pages)+1)*pageSize >= len(objects) {
			next = ""
		}
		pages = append(pages, kind.list(page, next))
	}
	initial := slices.Concat(append(added, kind.event(watch.Bookmark, kind.endOfInitialEvents()))...)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", kind.mediaType)
		switch query := r.URL.Query(); {
		case !strings.HasSuffix(r.URL.Path, kind.resource.Plural):
		case query.Has("watch"):
			if query.Has("sendInitialEvents") {
				_, _ = w.Write(initial)
			}
			for http.NewResponseController(w).Flush() == nil {
				select {
				case <-changes:
					_, _ = w.Write(modified)
				case <-r.Context().Done():
					return
				}
			}
		case query.Get("resourceVersion") == "0":
			_, _ = w.Write(whole) // The API server's cache ignores the limit.
		default:
			page, _ := strconv.Atoi(query.Get("continue"))
			_, _ = w.Write(pages[page])
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	fmt.Println(server.URL)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		changes <- struct{}{}
	}
}

// benchVersion is the resource version of every object and list.
const benchVersion = "1000"

func (k benchKind) endOfInitialEvents() []byte {
	return k.marshal(&metav1.PartialObjectMetadata{TypeMeta: k.typeMeta(""), ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: benchVersion, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}})
}

func mustJSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
