package multicluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// bench is a manager whose loop the test turns by hand, and the mesh that it feeds.
type bench struct {
	*Manager
	t *testing.T
	// empty and broken are API servers: one with no objects, and one that answers 500.
	empty, broken *rest.Config
	// slow, while it is open, holds up the updates of the cluster "a".
	slow context.Context

	mu     sync.Mutex
	unread map[string]bool
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, unread: map[string]bool{}}
	serve := func(handler http.HandlerFunc) *rest.Config {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return &rest.Config{Host: server.URL}
	}
	b.broken = serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	list, _ := (&corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}).Marshal()
	envelope, _ := (&runtime.Unknown{Raw: list}).Marshal()
	b.empty = serve(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("watch"):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case r.Header.Get("Accept") == runtime.ContentTypeJSON:
			_, _ = w.Write([]byte(`{"metadata":{"resourceVersion":"1"}}`))
		default:
			_, _ = w.Write(append([]byte("k8s\x00"), envelope...))
		}
	})
	log := slog.New(slog.DiscardHandler)
	local, err := kubeclient.New(b.empty, log, nil)
	if err != nil {
		t.Fatal(err)
	}
	findings := model.NewFindings(log)
	b.Manager = New(Options{
		Local: local, LocalID: "local", Shards: b, Pods: &model.PodIndex{}, Config: config.NewStore(findings, "local"),
		Findings: findings, Log: log, Metrics: prometheus.NewRegistry(), Expect: func(key model.ShardKey) { b.mark(key, true) },
	})
	t.Cleanup(func() {
		b.applySecrets(kubeclient.Update[[]claim]{Complete: true})
		local.Close()
	})
	return b
}

func (b *bench) mark(key model.ShardKey, unread bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unread[key.Cluster] = unread
}

func (b *bench) UpdateShards(update model.ShardUpdate) {
	if update.Key.Cluster == "a" && b.slow != nil {
		<-b.slow.Done()
	}
	if update.Complete {
		b.mark(update.Key, false)
	}
}

// name lists one secret for each cluster. A nil config is a kubeconfig that is refused.
func (b *bench) name(clusters map[string]*rest.Config) {
	secrets := map[kubeclient.Key][]claim{}
	for id, config := range clusters {
		c := claim{cluster: id, secret: kubeclient.Key{Name: id}, config: config, refusal: errors.New("refused")}
		if config != nil {
			c.digest, c.refusal = sha256.Sum256([]byte(config.Host)), nil
		}
		secrets[c.secret] = []claim{c}
	}
	b.applySecrets(kubeclient.Update[[]claim]{Objects: secrets, Complete: true})
}

// expectUnread turns the loop until the mesh waits for exactly these clusters.
func (b *bench) expectUnread(want string) {
	b.t.Helper()
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		b.step()
		var unread []string
		b.mu.Lock()
		for id, is := range b.unread {
			if is {
				unread = append(unread, id)
			}
		}
		b.mu.Unlock()
		slices.Sort(unread)
		if strings.Join(unread, " ") == want {
			return
		} else if time.Since(start) > 20*time.Second {
			b.t.Fatalf("the mesh waits for %q, want %q", unread, want)
		}
	}
}

func TestNoClusterIsExpectedForEver(t *testing.T) {
	b := newBench(t)
	badCA := &rest.Config{Host: "https://127.0.0.1:1", TLSClientConfig: rest.TLSClientConfig{CAData: []byte("junk")}}
	b.name(map[string]*rest.Config{"joins": b.empty, "refused": nil, "unusable": badCA, "removed": b.broken, "spoiled": b.broken, "down": b.broken})
	b.expectUnread("down removed spoiled")
	b.name(map[string]*rest.Config{"spoiled": nil, "down": b.broken, "later": b.broken})
	b.expectUnread("down")
	b.options.Expiry = time.Nanosecond
	b.expectUnread("")
}

func TestASlowClusterHoldsUpNoOther(t *testing.T) {
	b := newBench(t)
	// If the loop waits for "a", the timeout lets it through, and then it is no longer unread.
	var release context.CancelFunc
	b.slow, release = context.WithTimeout(t.Context(), 15*time.Second)
	defer release()
	b.name(map[string]*rest.Config{"a": b.empty, "b": b.broken})
	for b.remotes["a"].active == nil {
		b.expectUnread("a b")
	}
	b.name(map[string]*rest.Config{"a": b.empty, "b": b.empty})
	b.expectUnread("a")
	release()
	b.expectUnread("")
}
