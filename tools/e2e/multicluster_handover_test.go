package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// laggingKubeconfig leads to an API server whose watches of EndpointSlices open and say nothing.
// It closes listed when the first one opens, and holds back the listing of Nodes until release is closed.
func laggingKubeconfig(t *testing.T, cluster *lab.APIServer, release <-chan struct{}) (kubeconfig string, listed <-chan struct{}) {
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig(t, lab.Access{}))
	lab.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: cluster.Addr})
	proxy.Transport, err = rest.TransportFor(config)
	lab.Must(t, err)
	proxy.FlushInterval, proxy.ErrorHandler = -1, func(http.ResponseWriter, *http.Request, error) {}
	watching := make(chan struct{})
	announce := sync.OnceFunc(func() { close(watching) })
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/endpointslices") && r.URL.Query().Has("watch"):
			announce()
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		case strings.HasSuffix(r.URL.Path, "/nodes"):
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		r.Header.Del("Authorization")
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
users: [{name: c, user: {token: any}}], clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]}`,
		server.URL, base64.StdEncoding.EncodeToString(root)), watching
}

func TestRotationNeverTakesAClientBack(t *testing.T) {
	t.Parallel()
	p, late, changed := newClusterPair(t), lab.StartBackend(t, "late"), make(chan struct{})
	lagging, listed := laggingKubeconfig(t, p.remote.Cluster, changed)
	p.putWest("")
	pilot, _ := p.start()
	watcher := p.watchEcho(pilot, p.near, p.far)

	p.putSecret("west", "west", lagging)
	<-listed
	p.remote.Deploy("echo", p.far, late)
	p.expectEcho(watcher, p.near, p.far, late)
	close(changed)
	lab.Eventually(t, func() error {
		if !strings.Contains(pilot.Log(), "changed to a new credential") {
			return fmt.Errorf("%s has not rotated", p.local.Name)
		}
		return nil
	})
	p.local.Deploy("echo")
	p.expectEcho(watcher, p.far, late)
	if n := len(watcher.Responses(lab.EDS)); n != 3 {
		t.Errorf("%d responses, want the first and one for each change", n)
	}
}
