//go:build node && linux

package node

import (
	"fmt"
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

const sidecarWorkloads = `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}, %[1]s}, spec: {containers: [
	{name: app, image: "app:node", readinessProbe: {httpGet: {path: /healthz, port: 8080}, timeoutSeconds: 10}}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: call-web, namespace: shop}, spec: {template: {metadata: {%[1]s},
	spec: {restartPolicy: OnFailure, containers: [{name: app, image: "app:node", args: ["http://web.shop.svc.cluster.local/"]}]}}}}`

// The namespace is STRICT. So the pod is ready only if its probe was rewritten, and the Job ends only if
// its call was captured and the kubelet stops its sidecar.
func runSidecars(t *testing.T, c *cluster) {
	c.apply(t, fmt.Sprintf(sidecarWorkloads, fmt.Sprintf("annotations: {inject.istio.io/templates: sidecar, sidecar.istio.io/proxyImage: %q}", envoyImage)))
	c.kubectl(t, "wait", "--namespace=shop", "pod/web", "--for=condition=Ready", timeout)
	if out, want := c.jobOutput(t, "shop", "call-web"), "URI=spiffe://cluster.local/ns/shop/sa/default"; !strings.Contains(out, want) {
		t.Errorf("the application did not see the caller %s:\n%s", want, out)
	}
	ip := c.kubectl(t, "get", "--namespace=shop", "pod/web", "--output=jsonpath={.status.podIP}")
	if response, err := (&http.Client{Timeout: patience}).Get("http://" + net.JoinHostPort(ip, "8080")); err == nil {
		response.Body.Close()
		t.Errorf("a plaintext request was answered with %s", response.Status)
	}
	c.kubectl(t, "delete", "--namespace=shop", "pod/web", "job/call-web", "service/web", timeout)
}
