package prow

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	corev1 "k8s.io/api/core/v1"
)

func TestFlow(t *testing.T) {
	t.Parallel()
	for topology, want := range map[string]struct {
		westServer            string
		routed, dns, gateways int
	}{
		"ipv4":          {"172.18.0.4", 3, 0, 0},
		"ipv6":          {"[fc00:f853:ccd:e793::4]", 3, 2, 0},
		"dual":          {"172.18.0.4", 3, 2, 0},
		"ipv4-networks": {"172.18.0.3", 0, 0, 2},
		"ipv6-networks": {"[fc00:f853:ccd:e793::3]", 0, 2, 2},
		"dual-networks": {"172.18.0.3", 0, 2, 2},
	} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			s := newSuite(t, topology)
			s.run(0, "--skip-cleanup")
			s.expectOrder("docker info", "make", "kind create", "pilotd-image.tar", "smoke-image.tar", "metallb/v0.", "pool.yaml",
				"helm upgrade", "ca.json", "helm upgrade", "remote-secret", "echo.yaml", "smoke call", "export logs")
			s.expectCalls("docker exec", want.routed)
			s.expectCalls("rollout restart deployment/coredns", want.dns)
			s.expectCalls("wait service/gateway", want.gateways)
			s.expectCalls("smoke call xds:///echo.smoke.svc.cluster.local:7070 pilotd-east pilotd-west\n", 2)
			for file, text := range map[string]string{
				east + "/remote-secret.yaml": "pilotd-west is pilotd-west at https://" + want.westServer + ":6443\n",
				west + "/remote-secret.yaml": "pilotd-east is pilotd-east at ",
				west + "/ca.json":            "the CA of pilotd-east",
				west + "/echo.yaml":          `":7070", "pilotd-west"]`,
			} {
				if got := read(t, s.state, file); !strings.Contains(got, text) {
					t.Errorf("%s lacks %q:\n%s", file, text, got)
				}
			}
			if want.gateways > 0 {
				for _, file := range []string{"namespace.json", "gateway.yaml"} {
					if got := read(t, s.state, west, file); !strings.Contains(got, `"west"}`) {
						t.Errorf("%s does not name the network:\n%s", file, got)
					}
				}
			}
		})
	}
}

func TestChartTakesTheScriptsValues(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "dual-networks")
	s.run(0, "--skip-cleanup")
	values := slices.DeleteFunc(strings.Split(read(t, s.state, west, "helm"), "\n"), func(arg string) bool { return !strings.HasPrefix(arg, "--set") })
	// The CRDs are in the packaged chart only.
	out, err := exec.Command(tool(t, "helm"), append([]string{"template", "../manifests/charts/pilotd", "--set=crds.install=false"}, values...)...).CombinedOutput()
	for _, text := range []string{"--clusterID=pilotd-west", "ipFamilyPolicy: RequireDualStack", "replicas: 1"} {
		if err != nil || !strings.Contains(string(out), text) {
			t.Fatalf("helm gave %v, and no %q:\n%s", err, text, out)
		}
	}
}

func TestCATemplateGivesASecretForAnotherCluster(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "ipv4-networks")
	s.run(0, "--skip-cleanup")
	_, text, _ := strings.Cut(read(t, s.state, west, "ca.json"), "--output=go-template=")
	parsed, err := template.New("").Parse(text)
	must(t, err)
	// kubectl gives a template the object as plain maps.
	var original map[string]any
	must(t, json.Unmarshal([]byte(`{"metadata": {"uid": "1"}, "type": "istio.io/ca-root", "data": {"a.pem": "YQ==", "b.pem": "Yg=="}}`), &original))
	var out strings.Builder
	must(t, parsed.Execute(&out, original))
	var got corev1.Secret
	must(t, json.Unmarshal([]byte(out.String()), &got))
	if got.Name != "istio-ca-secret" || got.UID != "" || got.Type != "istio.io/ca-root" || string(got.Data["a.pem"])+string(got.Data["b.pem"]) != "ab" {
		t.Errorf("the copy is %s", &out)
	}
}

func TestRerunReplacesWhatWasLeft(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "ipv6")
	s.run(0, "--skip-cleanup")
	s.run(0)
	s.expectCalls("kind create", 2)
	s.expectCleanedUp(east, west)
}

func TestOneClusterWithoutMetalLB(t *testing.T) {
	t.Parallel()
	s, logs := newSuite(t, "single"), t.TempDir()
	s.run(0, "NOMETALBINSTALL=1", "ARTIFACTS="+logs)
	for _, text := range []string{"metallb", "pool.yaml", "remote-secret", "docker exec"} {
		s.expectCalls(text, 0)
	}
	s.expectCalls(":7070 pilotd\n", 1)
	if !exists(logs, "pilotd", "exported") {
		t.Error("ARTIFACTS holds no logs")
	}
}

func TestMetalLBOnOneNodeWithASlowWebhook(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "single")
	s.run(0, "--skip-cleanup", "FAIL=pool.yaml", "FAIL_TIMES=2")
	s.expectCalls("pool.yaml", 3)
	s.expectCalls("sleep 5", 2)
	if !exists(s.state, "pilotd", "announces") {
		t.Error("the node keeps the label that MetalLB shuns")
	}
	if pool := read(t, s.state, "pilotd", "pool.yaml"); !strings.Contains(pool, "172.18.255.239-172.18.255.254") {
		t.Errorf("the retries moved the pool:\n%s", pool)
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		call, message string
		attempts      int
		started       []string
	}{
		{"docker info", "the Docker engine does not answer", 1, nil},
		{"make -C", "made this fail", 1, nil},
		{"kind create", "gave up after 5 attempts", 5, []string{east}},
		{"/pool.yaml", "gave up after 5 attempts", 5, []string{east, west}},
		{"helm upgrade", "made this fail", 1, []string{east, west}},
		{"wait service/gateway", "no load balancer gave the gateway of pilotd-east an address", 1, []string{east, west}},
		{"smoke call", "the smoke test failed in pilotd-east", 1, []string{east, west}},
	} {
		t.Run(c.call, func(t *testing.T) {
			t.Parallel()
			s := newSuite(t, "ipv4-networks")
			s.run(1, "FAIL="+c.call, "FAIL_TIMES=99")
			s.expectOutput(c.message)
			s.expectCalls(c.call, c.attempts)
			s.expectCalls("export logs", len(c.started))
			s.expectCleanedUp(c.started...)
		})
	}
}

func TestCleanupSurvives(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "single")
	s.run(143, "SIGNAL=TERM")
	s.expectCleanedUp("pilotd")
	s.run(0, "FAIL=export logs", "FAIL_TIMES=1")
	s.expectOrder("export logs", "kind delete")
	s.expectOutput("warning: kind exported no logs")
	s.run(1, "FAIL=kind delete", "FAIL_TIMES=99")
	s.expectOutput("could not delete pilotd")
}

func TestDryRunChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "ipv6")
	must(t, os.Remove(filepath.Join(s.root, "bin/docker")))
	s.run(0, "--dry-run")
	for _, text := range []string{"create cluster --name pilotd-west", "docker exec --interactive pilotd-east-worker", "smoke call", "export logs"} {
		s.expectOutput(text)
	}
	for call := range strings.Lines(read(t, s.state, "calls")) {
		if call != "go env GOARCH\n" && !strings.HasSuffix(call, "/kindplan\n") {
			t.Errorf("the dry run ran %s", call)
		}
	}
	if exists(s.root, "out/kind") || exists(s.root, "out/kind-logs") {
		t.Error("the dry run wrote to out")
	}
}

func TestBadInputStopsTheScriptEarly(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "ipv4")
	refuses := func(message string, args ...string) {
		t.Helper()
		s.run(1, args...)
		s.expectOutput(message)
		s.expectCalls("make ", 0)
		s.expectCalls("kind delete", 0)
	}
	refuses(`unknown argument "--fast"`, "--fast")
	refuses("--topology needs a file", "--topology")
	refuses(`"missing.yaml" is not a file`, "--topology", "missing.yaml")
	refuses("config/jobs.yaml: yaml: ", "--topology", "config/jobs.yaml")
	must(t, os.Remove(filepath.Join(s.root, "bin/docker")))
	must(t, os.Remove(filepath.Join(s.root, "bin/kubectl")))
	refuses("put them on PATH: docker kubectl")
}
