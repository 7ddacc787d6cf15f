//go:build interop

package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

const proxyUID = 1337

// capturable is a pod without a sidecar. Its container "tool" has pilotd's image and the proxy's user.
func capturable(name string, families ...lab.Family) podSpec {
	return podSpec{Name: name, Unmeshed: true, Families: families, Edit: func(p *corev1.Pod) {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{
			Name: "tool", Image: "pilotd", Args: []string{"version"}, SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(proxyUID))},
		})
	}}
}

// capture runs pilotd capture in the pod's network, as a CNI plugin would set its rules.
func (p *pod) capture(t *testing.T, flags ...string) {
	t.Helper()
	_, err := p.RunInNetwork(lab.Pilotd(), append([]string{"capture"}, flags...)...)
	lab.Must(t, err)
}

// answerAs listens in the pod, and greets each connection with a Reply under the name.
func (p *pod) answerAs(name string, port int) {
	listener := p.Listen(port)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			fmt.Fprintf(conn, "{\"Pod\": %q}\n", name)
			conn.Close()
		}
	}()
}

// greetingAs is greeting as another user.
func (p *pod) greetingAs(uid int64, addr string) call {
	return func() outcome {
		ctx, cancel := context.WithTimeout(context.Background(), callLimit)
		defer cancel()
		conn, err := p.DialAs(ctx, uid, "tcp", addr)
		if err != nil {
			return outcome{Err: err}
		}
		defer conn.Close()
		return talkOn(conn, "")()
	}
}

// Plain listeners take the sidecar's place, so each answer tells where the rules sent a connection.
func TestCaptureRules(t *testing.T) {
	t.Parallel()
	families := []lab.Family{lab.IPv6}
	if lab.MainFamily() == lab.IPv4 {
		families = append(families, lab.IPv4)
	}
	pods := newScene(t).start(capturable("self", families...), podSpec{Name: "peer", Unmeshed: true, Families: families})
	self, peer := pods[0], pods[1]
	self.answerAs("15001", 15001)
	self.answerAs("15006", 15006)
	for _, port := range []int{15020, 15021, 15090} {
		self.answerAs("self", port)
	}
	var manyPorts, manyRanges []string
	for i := range 1500 {
		manyPorts, manyRanges = append(manyPorts, fmt.Sprint(8000+i)), append(manyRanges, fmt.Sprintf("fd01:%x::/32", i))
	}

	for i, family := range families {
		const port = testapp.ServerFirstPort
		own, other := at(self.IPs[i], port), at(peer.IPs[i], port)
		calls := []call{
			peer.greeting(own), self.greeting(other), self.greeting(own), self.greetingAs(proxyUID, other), self.greetingAs(proxyUID, own),
		}
		peers := only(peer.IPs[i])
		// The next range begins where this one ends.
		before := only(peer.IPs[i].Prev())
		for _, tc := range []struct{ flags, want string }{
			// inbound, outbound, to itself, and the proxy's outbound and to itself
			{"", "15006 15001 self peer 15006"},
			{"", "15006 15001 self peer 15006"},
			{"--includeInboundPorts=", "self 15001 self peer 15006"},
			{"--includeInboundPorts=80", "self 15001 self peer 15006"},
			{"--includeInboundPorts=80,9001,9001 --excludeInboundPorts=9001", "15006 15001 self peer 15006"},
			{"--excludeInboundPorts=9001", "self 15001 self peer 15006"},
			{"--excludeInboundPorts=" + strings.Join(manyPorts, ","), "self 15001 self peer 15006"},
			{"--excludeOutboundPorts=9001", "15006 peer self peer self"},
			{"--includeOutboundIPRanges=", "15006 peer self peer 15006"},
			{"--includeOutboundIPRanges=" + before, "15006 peer self peer 15006"},
			{"--includeOutboundIPRanges=" + before + "," + peers, "15006 15001 self peer 15006"},
			{"--includeOutboundIPRanges=" + before + ",0.0.0.0/0,::/0", "15006 15001 self peer 15006"},
			{"--includeOutboundIPRanges= --includeOutboundPorts=9001", "15006 15001 self peer 15006"},
			{"--excludeOutboundIPRanges=" + before + "," + only(peer.IPs[i].Next()), "15006 15001 self peer 15006"},
			{"--excludeOutboundIPRanges=" + strings.Join(manyRanges, ",") + "," + peers, "15006 peer self peer 15006"},
			{"--excludeOutboundIPRanges=" + netip.PrefixFrom(peer.IPs[i], 16).String() + " --includeOutboundPorts=9001", "15006 peer self peer 15006"},
			{"--excludeInterfaces=eth0", "self peer self peer 15006"},
			{"--excludeInterfaces=eth", "15006 15001 self peer 15006"},
			{fmt.Sprint("--proxyUID=", appUID), "15006 peer 15006 15001 self"},
		} {
			self.capture(t, strings.Fields(tc.flags)...)
			var got []string
			for _, c := range calls {
				got = append(got, c().Pod)
			}
			if strings.Join(got, " ") != tc.want {
				t.Errorf("%s, %.200s: got %q, want %s", family, tc.flags, got, tc.want)
			}
			for _, port := range []uint16{15020, 15021, 15090} {
				if got := peer.greeting(at(self.IPs[i], port))(); got.Pod != "self" {
					t.Errorf("%s, %.200s: the port %d gave %s", family, tc.flags, port, got)
				}
			}
		}
	}
	self.capture(t)
	for _, uid := range []int64{appUID, proxyUID} {
		for _, host := range []string{"127.0.0.1", "::1"} {
			expectOf(t, 1, self.greetingAs(uid, net.JoinHostPort(host, "9001")), answeredBy("self"))
		}
	}
}

func TestCaptureValidation(t *testing.T) {
	t.Parallel()
	p := newScene(t).start(capturable("self"))[0]
	run := func(wantCode int, want string, flags ...string) {
		t.Helper()
		out, err := p.Exec("tool", append([]string{"pilotd", "capture"}, flags...)...)
		code := 0
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			code = exit.ExitCode()
		}
		if code != wantCode || !strings.Contains(out, want) {
			t.Errorf("capture %q exited with %d and %q, want %d and %q", flags, code, out, wantCode, want)
		}
	}
	run(126, "capture is missing for "+string(lab.MainFamily()), "--validate")
	run(1, "NET_ADMIN")
	run(1, "must run as the proxy's user", "--validate", "--proxyUID=7")
	run(1, `excludeOutboundPorts: "http" is not a port`, "--validate", "--excludeOutboundPorts=http")

	flags := []string{"--includeInboundPorts=", "--includeOutboundIPRanges=", "--excludeOutboundPorts=15002"}
	p.capture(t, flags...)
	run(0, "capture works", append(flags, "--validate")...)
	run(1, "--copyTo", append(flags, "--validate", "--copyTo=/missing")...)
}

func TestCaptureAnnotations(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.peerAuthentication("STRICT")
	// What a sidecar captures it refuses, in either direction.
	s.istio("Sidecar", "default", `{egress: [{hosts: ["./*"]}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}}`)
	outside := s.start(podSpec{Name: "a", Unmeshed: true}, podSpec{Name: "b", Unmeshed: true})
	a, b := outside[0], outside[1]
	const prefix = "traffic.sidecar.istio.io/"
	pods := s.start(
		podSpec{Name: "excluding", Annotations: map[string]string{
			prefix + "excludeInboundPorts": "9000", prefix + "excludeOutboundPorts": "9000", prefix + "excludeOutboundIPRanges": only(a.IP),
		}},
		podSpec{Name: "including", Annotations: map[string]string{
			prefix + "includeInboundPorts": "9003", prefix + "includeOutboundPorts": "9003", prefix + "includeOutboundIPRanges": only(b.IP),
		}})
	excluding, including := pods[0], pods[1]
	for _, p := range pods {
		expect(t, a.tcp(p.Addr(9000)), answeredBy(p.Name), direct)
		expect(t, a.tcp(p.Addr(9003)), refused)
		expect(t, p.tcp(b.Addr(9003)), refused)
		expect(t, p.tcp(a.Addr(9000)), answeredBy("a"))
	}
	expect(t, excluding.tcp(a.Addr(9003)), answeredBy("a"))
	expect(t, excluding.tcp(b.Addr(9000)), answeredBy("b"))
	expect(t, including.tcp(a.Addr(9003)), refused)
	expect(t, including.tcp(b.Addr(9000)), refused)
}
