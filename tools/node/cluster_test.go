//go:build node && linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// patience bounds every wait. It only has to tell "never" from an emulated node on a busy machine.
const patience = 10 * time.Minute

var timeout = "--timeout=" + patience.String()

const kubectl = "node/kubernetes/bin/kubectl"

// cluster is the lab's control plane and DNS, with the guest as its only node.
type cluster struct {
	kubeconfig string
	alive      context.Context
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	api, nodeAddr := lab.StartControlPlane(t, built(t, "node/kubernetes/bin"))
	linkGuest(t)
	c := &cluster{kubeconfig: api.Kubeconfig(t, lab.Access{}), alive: bootGuest(t, api.Kubeconfig(t, lab.Access{Addr: nodeAddr}))}
	t.Cleanup(func() {
		if t.Failed() {
			c.describe(t)
		}
	})

	corefile := filepath.Join(t.TempDir(), "Corefile")
	lab.Must(t, os.WriteFile(corefile, fmt.Appendf(nil, ". {\nbind %s\nkubernetes cluster.local {\nkubeconfig %s\nnoendpoints\n}\n}\n", labIP, c.kubeconfig), 0o600))
	lab.StartProgram(t, lab.FindTool(t, "coredns"), []string{"-conf", corefile}, nil, "")

	c.kubectl(t, "wait", "node/guest", "--for=create", timeout)
	c.kubectl(t, "wait", "node/guest", "--for=condition=Ready", timeout)
	return c
}

// try runs a client of the cluster, and returns what it printed.
func (c *cluster) try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(c.alive, program, args...)
	cmd.Env = []string{"KUBECONFIG=" + c.kubeconfig, "HOME=" + filepath.Dir(c.kubeconfig)}
	start := time.Now()
	out, err := cmd.CombinedOutput()
	command := filepath.Base(program) + " " + strings.Join(args, " ")
	t.Logf("%s (%s)", command, time.Since(start).Round(time.Second))
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, cmp.Or(context.Cause(c.alive), err), out)
	}
	return string(out), err
}

func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := c.try(t, built(t, kubectl), args...)
	lab.Must(t, err)
	return out
}

func (c *cluster) helm(t *testing.T, args ...string) {
	t.Helper()
	_, err := c.try(t, lab.FindTool(t, "helm"), append(args, "--namespace=istio-system", "--wait", timeout)...)
	lab.Must(t, err)
}

func (c *cluster) apply(t *testing.T, manifest string) {
	t.Helper()
	lab.Must(t, c.tryApply(t, manifest))
}

func (c *cluster) tryApply(t *testing.T, manifest string) error {
	t.Helper()
	file := filepath.Join(t.TempDir(), "manifest.yaml")
	lab.Must(t, os.WriteFile(file, []byte(manifest), 0o600))
	_, err := c.try(t, built(t, kubectl), "apply", "--filename", file)
	return err
}

// jobOutput waits for a Job to succeed, and returns what its first container printed.
func (c *cluster) jobOutput(t *testing.T, namespace, name string) string {
	t.Helper()
	c.kubectl(t, "wait", "--namespace", namespace, "job/"+name, "--for=condition=Complete", timeout)
	return c.kubectl(t, "logs", "--namespace", namespace, "job/"+name)
}

// describe logs what helps to explain a failure.
func (c *cluster) describe(t *testing.T) {
	for _, args := range []string{
		"get pods --all-namespaces --output=wide",
		"events --all-namespaces --types=Warning",
		"logs --namespace=istio-system --selector=app --prefix --tail=30",
		"logs --namespace=shop --selector=service.istio.io/canonical-name --all-containers --ignore-errors --prefix --tail=10",
	} {
		out, _ := c.try(t, built(t, kubectl), strings.Fields(args)...) // The output holds the cause.
		t.Log(out)
	}
}
