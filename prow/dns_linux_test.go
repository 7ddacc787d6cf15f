package prow

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// serveOneService is as much of an API server as CoreDNS needs.
func serveOneService(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Get("sendInitialEvents") != "" {
		http.Error(w, "list instead", http.StatusBadRequest)
		return
	}
	if r.URL.Query().Get("watch") != "" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	}
	fmt.Fprint(w, map[string]string{
		"version":        `{"major": "1", "minor": "34"}`,
		"v1":             `{"groupVersion": "discovery.k8s.io/v1"}`,
		"endpointslices": `{"items": []}`,
		"namespaces":     `{"items": [{"metadata": {"name": "smoke"}}]}`,
		"services": `{"items": [{"metadata": {"name": "echo", "namespace": "smoke"},
			"spec": {"clusterIP": "fd00:255:10::7", "clusterIPs": ["fd00:255:10::7"], "ports": [{"port": 7070}]}}]}`,
	}[path.Base(r.URL.Path)])
}

// patchedCorefile runs the script twice, and applies its patches to a ConfigMap with kubeadm's kind of upstream.
func patchedCorefile(t *testing.T) string {
	s := newSuite(t, "ipv6-networks")
	config := corev1.ConfigMap{Data: map[string]string{"Corefile": ".:53 {\n  forward . /etc/resolv.conf {\n    max_concurrent 1000\n  }\n  loop\n}\n"}}
	var results [2]string
	for i := range results {
		s.run(0, "--skip-cleanup")
		patch, err := yaml.YAMLToJSON([]byte(read(t, s.state, east, "coredns.yaml")))
		must(t, err)
		must(t, json.Unmarshal(patch, &config))
		results[i] = config.Data["Corefile"]
	}
	if results[0] != results[1] || strings.Contains(results[1], "forward") {
		t.Fatalf("want the same Corefile twice, with no upstream: %q", results)
	}
	return results[1]
}

// startCoreDNS changes only where the Corefile finds Kubernetes.
func startCoreDNS(t *testing.T, corefile string) *host {
	h := newHost(t)
	api := h.listen("tcp", "[::1]:0")
	go func() { _ = http.Serve(api, http.HandlerFunc(serveOneService)) }() // it ends with the listener
	file := filepath.Join(t.TempDir(), "Corefile")
	corefile = strings.Replace(corefile, "kubernetes {", "kubernetes {\nendpoint http://"+api.Addr().String(), 1)
	must(t, os.WriteFile(file, []byte(corefile), 0o600))

	var log strings.Builder
	cmd := exec.Command(tool(t, "coredns"), "-conf", file)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, h.do(cmd.Start))
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only once the process is gone
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("CoreDNS printed:\n%.4000s", &log)
		}
	})
	// These are the probes of kubeadm's Deployment.
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true,
		Dial: func(network, address string) (net.Conn, error) { return h.dial(net.Dialer{}, network, address) },
	}}
	for _, url := range []string{"http://[::1]:8080/health", "http://[::1]:8181/ready"} {
		eventually(t, func() error {
			response, err := client.Get(url)
			if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
				return fmt.Errorf("%s gave %s", url, response.Status)
			}
			return err
		})
	}
	// CoreDNS is ready a moment before it listens.
	eventually(t, func() error {
		_, err := query(h, "cluster.local.", dnsmessage.TypeSOA)
		return err
	})
	return h
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	err := check()
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(20 * time.Millisecond)
	}
	must(t, err)
}

func query(h *host, name string, kind dnsmessage.Type) (answer dnsmessage.Message, err error) {
	conn, err := h.dial(net.Dialer{}, "udp", "[::1]:53")
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	question := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}
	packet, err := question.Pack()
	must(h.t, errors.Join(err, conn.SetDeadline(time.Now().Add(30*time.Second))))
	if _, err := conn.Write(packet); err != nil {
		return answer, err
	}
	packet = make([]byte, 512)
	size, err := conn.Read(packet)
	if err == nil {
		err = answer.Unpack(packet[:size])
	}
	return answer, err
}

func TestCoreDNSWorksOffline(t *testing.T) {
	t.Parallel()
	h := startCoreDNS(t, patchedCorefile(t))

	reply, err := query(h, "echo.smoke.svc.cluster.local.", dnsmessage.TypeAAAA)
	must(t, err)
	answers := reply.Answers
	if len(answers) != 1 || answers[0].Header.TTL != 0 ||
		netip.AddrFrom16(answers[0].Body.(*dnsmessage.AAAAResource).AAAA).String() != "fd00:255:10::7" {
		t.Errorf("the Service resolves to %#v", answers)
	}
	for _, name := range []string{
		"echo.smoke.svc.smoke.svc.cluster.local.", "echo.smoke.svc.svc.cluster.local.", "absent.smoke.svc.cluster.local.",
		"echo.smoke.svc.c.project.internal.", "echo.smoke.svc.corp.example.", "pilotd-east-control-plane.",
	} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
			if reply, err := query(h, name, kind); reply.RCode != dnsmessage.RCodeNameError {
				t.Errorf("%s %s gave %s and %v, want NXDOMAIN", kind, name, reply.RCode, err)
			}
		}
	}
}
