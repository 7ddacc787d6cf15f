package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pkg/probe"
)

// checkOf returns a WorkloadGroup's probe. An empty one always passes.
func checkOf(spec *networking.ReadinessProbe) probe.Check {
	address := func(host string, port uint32) string {
		return net.JoinHostPort(cmp.Or(host, "localhost"), strconv.FormatUint(uint64(port), 10))
	}
	switch method := spec.GetHealthCheckMethod().(type) {
	case nil:
		return func(context.Context) error { return nil }
	case *networking.ReadinessProbe_HttpGet:
		get, header := method.HttpGet, http.Header{}
		for _, h := range get.GetHttpHeaders() {
			header.Add(h.GetName(), h.GetValue())
		}
		scheme := cmp.Or(strings.ToLower(get.GetScheme()), "http")
		return probe.HTTP(scheme+"://"+address(get.GetHost(), get.GetPort())+"/"+strings.TrimPrefix(get.GetPath(), "/"), header)
	case *networking.ReadinessProbe_TcpSocket:
		return probe.TCP(address(method.TcpSocket.GetHost(), method.TcpSocket.GetPort()))
	case *networking.ReadinessProbe_Grpc:
		return probe.GRPC(address("", method.Grpc.GetPort()), method.Grpc.GetService())
	default:
		// Or else whoever may edit the group could run anything on its VMs.
		return func(context.Context) error {
			return errors.New("the agent runs no command that a WorkloadGroup names; give it in --probeExec")
		}
	}
}

func scheduleOf(spec *networking.ReadinessProbe) probe.Schedule {
	seconds := func(count int32) time.Duration { return time.Duration(count) * time.Second }
	return probe.Schedule{
		InitialDelay: seconds(spec.GetInitialDelaySeconds()), Period: seconds(spec.GetPeriodSeconds()), Timeout: seconds(spec.GetTimeoutSeconds()),
		SuccessThreshold: int(spec.GetSuccessThreshold()), FailureThreshold: int(spec.GetFailureThreshold()),
	}
}
