//go:build node && linux

package node

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// envoyImage stands in for the makers' image, which the guest cannot pull.
const envoyImage = "envoy:node"

// writeEnvoyImage packs the tests' Envoy, with the libraries that it needs, where the makers' image has it.
func writeEnvoyImage(t *testing.T, out string) {
	t.Helper()
	envoy := lab.FindTool(t, "envoy")
	libraries, err := exec.CommandContext(t.Context(), "ldd", envoy).Output()
	lab.Must(t, err)
	root := t.TempDir()
	run(t, "install", "-D", envoy, root+"/usr/local/bin/envoy")
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		run(t, "install", "-D", library, root+library)
	}
	lab.Must(t, os.Chmod(root, 0o755))
	archive := t.TempDir() + "/layer.tar"
	run(t, "tar", "--create", "--file", archive, "--directory", root, ".")
	layer, err := tarball.LayerFromFile(archive)
	lab.Must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}})
	lab.Must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	lab.Must(t, err)
	tag, err := name.NewTag(envoyImage)
	lab.Must(t, err)
	lab.Must(t, tarball.WriteToFile(out, tag, image))
}

// The namespace is STRICT. So the server is ready only if its probe was rewritten, and the Job ends only if
// its call was captured and the kubelet stops its sidecar.
func runSidecars(t *testing.T, c *cluster) {
	sample := lab.InModule("manifests/samples/sidecar")
	c.kubectl(t, "apply", "--filename", sample)
	c.kubectl(t, "wait", "--namespace=shop", "deployment/web", "--for=condition=Available", timeout)
	if out, want := c.jobOutput(t, "shop", "call-sidecar"), "spiffe://cluster.local/ns/shop/sa/default"; !strings.Contains(out, want) {
		t.Errorf("the application did not see the caller %s:\n%s", want, out)
	}
	ip := c.kubectl(t, "get", "--namespace=shop", "pods", "--selector=app=web", "--output=jsonpath={.items[0].status.podIP}")
	if response, err := (&http.Client{Timeout: patience}).Get("http://" + net.JoinHostPort(ip, "8080")); err == nil {
		response.Body.Close()
		t.Errorf("a plaintext request was answered with %s", response.Status)
	}
	c.kubectl(t, "delete", "--filename", sample, "--cascade=foreground", timeout)
}
