package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// awaitProbes waits until each of the probes that is not nil has passed.
func (p *RunningPod) awaitProbes(c corev1.Container, probes ...*corev1.Probe) error {
	for _, probe := range probes {
		if probe == nil {
			continue
		}
		if err := p.containers[c.Name].await(func() error { return p.check(c, probe.ProbeHandler) }); err != nil {
			return fmt.Errorf("container %s of %s: %w", c.Name, p.Name, err)
		}
	}
	return nil
}

// Probe runs each of a container's probes once, as the stored spec has them.
func (p *RunningPod) Probe(container string) (err error) {
	c := p.container(container)
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		if probe != nil {
			err = errors.Join(err, p.check(c, probe.ProbeHandler))
		}
	}
	return err
}

// check comes from outside the pod, as a kubelet's does.
func (p *RunningPod) check(c corev1.Container, handler corev1.ProbeHandler) error {
	switch {
	case handler.HTTPGet != nil:
		return p.checkHTTP(handler.HTTPGet)
	case handler.GRPC != nil:
		return checkGRPC(p.Addr(handler.GRPC.Port), ptr.Deref(handler.GRPC.Service, ""))
	case handler.Exec != nil:
		_, err := p.Exec(c.Name, handler.Exec.Command...)
		return err
	}
	conn, err := net.DialTimeout("tcp", p.Addr(p.port(handler.TCPSocket.Port)), patience)
	if err != nil {
		return err
	}
	return conn.Close()
}

// probeClient verifies no certificate, as a kubelet does not.
var probeClient = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (p *RunningPod) checkHTTP(get *corev1.HTTPGetAction) error {
	url := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP))) + "://" + p.Addr(p.port(get.Port)) + get.Path
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	request.Header.Set("User-Agent", cmp.Or(request.UserAgent(), "kube-probe/lab"))
	response, err := probeClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("GET %s: %d %s", url, response.StatusCode, body)
	}
	return err
}

func checkGRPC(addr, service string) error {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answer, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{Service: service})
	if err == nil && answer.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		return fmt.Errorf("%s is %s", addr, answer.GetStatus())
	}
	return err
}

// port returns 0 for a name that no container declares.
func (p *RunningPod) port(port intstr.IntOrString) int32 {
	for _, c := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers) {
		for _, declared := range c.Ports {
			if port.Type == intstr.String && declared.Name == port.StrVal {
				return declared.ContainerPort
			}
		}
	}
	return port.IntVal
}
