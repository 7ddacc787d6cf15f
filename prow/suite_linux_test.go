package prow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
)

const east, west = "pilotd-east", "pilotd-west"

// suite is a copy of prow/ in which testdata/stub.sh stands in for every program that would need Docker or a build.
type suite struct {
	t                     *testing.T
	root, state, topology string
	configs               []v1alpha4.Cluster
	nodes                 map[string][]corev1.Node
	// output is what the last run printed.
	output string
}

// newSuite takes the path of a topology, or the name of one in config/topology.
func newSuite(t *testing.T, topology string) *suite {
	t.Helper()
	if !filepath.IsAbs(topology) {
		topology = "config/topology/" + topology + ".yaml"
	}
	// The name would break any command that left a path unquoted.
	s := &suite{t: t, root: filepath.Join(t.TempDir(), "a $b 'c"), state: t.TempDir(), topology: topology}
	must(t, os.CopyFS(filepath.Join(s.root, "prow"), os.DirFS(".")))
	link := func(target, path string) {
		path = filepath.Join(s.root, path)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, path)))
	}
	for _, path := range strings.Fields(`bin/go bin/make bin/docker bin/kubectl bin/sleep tools/install.sh
		out/tools/bin/kind out/tools/bin/helm out/bin/pack out/static/linux/amd64/pilotd`) {
		link(filepath.Join(s.root, "prow/testdata/stub.sh"), path)
	}
	// PATH holds nothing else, so a real docker or kubectl is out of reach.
	for _, name := range strings.Fields("bash cat cp dirname env ln mkdir mktemp rm sed") {
		path, err := exec.LookPath(name)
		must(t, err)
		link(path, "bin/"+name)
	}
	s.describeNodes()
	return s
}

func (s *suite) plan(args ...string) string {
	s.t.Helper()
	cmd := exec.Command(os.Getenv(kindplanEnv), append([]string{s.topology}, args...)...)
	cmd.Env, cmd.Stderr = []string{noExitDelay}, os.Stderr
	out, err := cmd.Output()
	must(s.t, err)
	return string(out)
}

// A program built for the race detector otherwise sleeps for a second as it exits.
const noExitDelay = "GORACE=atexit_sleep_ms=0"

// describeNodes decodes each config as kind does, and gives the nodes what Docker and Kubernetes would.
func (s *suite) describeNodes() {
	s.nodes = map[string][]corev1.Node{}
	container := 1
	for line := range strings.Lines(s.plan("clusters")) {
		var config v1alpha4.Cluster
		decoder := yaml.NewDecoder(strings.NewReader(s.plan("config", strings.Fields(line)[0])))
		decoder.KnownFields(true)
		must(s.t, decoder.Decode(&config))
		s.configs = append(s.configs, config)

		var list corev1.NodeList
		for i, n := range config.Nodes {
			container++
			var node corev1.Node
			if node.Name = config.Name + "-" + string(n.Role); i > 1 {
				node.Name += fmt.Sprint(i)
			}
			for _, pods := range prefixes(config.Networking.PodSubnet) {
				address, bits, bytes := fmt.Sprint("172.18.0.", container), 24, pods.Addr().AsSlice()
				if pods.Addr().Is6() {
					address, bits = fmt.Sprint("fc00:f853:ccd:e793::", container), 64
				}
				bytes[bits/8-1] = byte(i)
				first, _ := netip.AddrFromSlice(bytes)
				node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, netip.PrefixFrom(first, bits).String())
				node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
			}
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name})
			list.Items = append(list.Items, node)
		}
		data, err := json.Marshal(list)
		must(s.t, errors.Join(err, os.WriteFile(filepath.Join(s.state, config.Name+".nodes"), data, 0o600)))
		s.nodes[config.Name] = list.Items
	}
}

func prefixes(list string) (all []netip.Prefix) {
	for text := range strings.SplitSeq(list, ",") {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// run runs the script and expects its exit status. Arguments like NAME=VALUE go to its environment.
func (s *suite) run(status int, args ...string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(s.root, "prow/integ-suite-kind.sh"), "--topology", s.topology)
	cmd.Env = []string{
		"PATH=" + filepath.Join(s.root, "bin"), "STATE=" + s.state, "NETWORK=testdata/network-v6-first.json",
		kindplanEnv + "=" + os.Getenv(kindplanEnv), noExitDelay,
	}
	for _, arg := range args {
		if strings.Contains(arg, "=") {
			cmd.Env = append(cmd.Env, arg)
		} else {
			cmd.Args = append(cmd.Args, arg)
		}
	}
	must(s.t, os.WriteFile(filepath.Join(s.state, "calls"), nil, 0o600))
	out, err := cmd.CombinedOutput()
	if s.output = string(out); cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("the script ended with %v, want the status %d:\n%s", err, status, out)
	}
}

func (s *suite) expectOutput(text string) {
	s.t.Helper()
	if !strings.Contains(s.output, text) {
		s.t.Errorf("the output lacks %q:\n%s", text, s.output)
	}
}

// expectCalls counts the last run's calls that contain the text.
func (s *suite) expectCalls(text string, want int) {
	s.t.Helper()
	if calls := read(s.t, s.state, "calls"); strings.Count(calls, text) != want {
		s.t.Errorf("want %d calls with %q in:\n%s", want, text, calls)
	}
}

// expectOrder wants a call with each text, in this order.
func (s *suite) expectOrder(texts ...string) {
	s.t.Helper()
	calls := read(s.t, s.state, "calls")
	rest, found := calls, false
	for _, text := range texts {
		if _, rest, found = strings.Cut(rest, text); !found {
			s.t.Fatalf("no call with %q in its place in:\n%s", text, calls)
		}
	}
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return !errors.Is(err, fs.ErrNotExist)
}

func (s *suite) expectCleanedUp(clusters ...string) {
	s.t.Helper()
	for _, name := range clusters {
		if !exists(s.root, "out/kind-logs", name, "exported") {
			s.t.Errorf("the logs of %s were not exported while it ran", name)
		}
		if exists(s.state, name) || exists(s.root, "out/kind", name) {
			s.t.Errorf("%s or its credentials are left", name)
		}
	}
}
