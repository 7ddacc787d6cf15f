//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// scene is one scenario in one language, with a pilotd and a client of its own.
// The client is in the namespace shop and the zone eu/a.
type scene struct {
	*testing.T
	language language
	dir      string
	// pilot starts on the first dial, with the files saved so far, unless the scenario has set it.
	pilot *lab.Pilot
	// options may add to the client's bootstrap before the first dial, and env to a foreign client's environment.
	options  bootstrap.Options
	env      []string
	peer     peer
	channels int
}

func newScene(t *testing.T, l language) *scene { return &scene{T: t, language: l, dir: t.TempDir()} }

// save replaces the mesh's config with the given YAML documents.
func (s *scene) save(documents ...string) {
	draft := filepath.Join(s.dir, ".draft")
	lab.Must(s, os.WriteFile(draft, []byte(strings.Join(documents, "")), 0o644))
	lab.Must(s, os.Rename(draft, filepath.Join(s.dir, "mesh.yaml")))
}

// dial returns a new channel to a service in shop.
func (s *scene) dial(service string) channel {
	return s.dialTarget(fmt.Sprintf("%s:%d", host(service), lab.Port))
}

func (s *scene) dialTarget(target string) channel {
	if s.pilot == nil {
		s.pilot = lab.StartPilot(s, "--configDir", s.dir)
	}
	if s.peer == nil {
		s.options.ServerURI = cmp.Or(s.options.ServerURI, s.pilot.GRPCAddr)
		s.options.Namespace, s.options.Locality = "shop", bootstrap.Locality{Region: "eu", Zone: "a"}
		config, err := bootstrap.New(s.options)
		lab.Must(s, err)
		s.peer = s.language.start(s.T, config, s.env...)
	}
	s.channels++
	return channel{s, call{Channel: s.channels, Target: "xds:///" + target, Method: echo.Unary, TimeoutSeconds: 60}}
}

// expectAllAccepted waits for the client's answer to every response, and fails on any NACK.
func (s *scene) expectAllAccepted() {
	lab.Eventually(s, func() error {
		if _, body := s.pilot.Get("/debug/syncz"); strings.Contains(body, "unansweredSince") || !strings.Contains(body, "client.shop") {
			return fmt.Errorf("the client is not in sync: %s", body)
		}
		return nil
	})
	if n := s.pilot.Metric("pilot_total_xds_rejects"); n > 0 {
		s.Errorf("the client rejected %v responses", n)
	}
}

// pair starts the backends a and b.
func (s *scene) pair() (a, b *lab.Backend) { return lab.StartBackend(s, "a"), lab.StartBackend(s, "b") }

func host(service string) string { return service + ".shop.svc.cluster.local" }

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.istio.io/v1, kind: %s, metadata: {name: %s, namespace: shop}, spec: {%s}}\n", kind, name, spec)
}

// at returns a backend as an endpoint, with its name as the label "version" and any further fields.
func at(b *lab.Backend, fields ...string) string {
	return fmt.Sprintf("{address: %q, labels: {version: %s}, %s}", b.IP(), b.Name, strings.Join(fields, ", "))
}

func entry(service, resolution string, endpoints ...string) string {
	return object("ServiceEntry", service, fmt.Sprintf("hosts: [%s], ports: [{name: grpc, number: %d, protocol: GRPC}], resolution: %s, endpoints: [%s]",
		host(service), lab.Port, resolution, strings.Join(endpoints, ", ")))
}

func static(service string, endpoints ...string) string {
	return entry(service, "STATIC", endpoints...)
}

func policy(service, trafficPolicy string) string {
	return object("DestinationRule", service, fmt.Sprintf("host: %s, trafficPolicy: {%s}", service, trafficPolicy))
}

// versions returns the service echo, with a subset for each backend.
func versions(backends ...*lab.Backend) string {
	var endpoints, subsets []string
	for _, b := range backends {
		endpoints = append(endpoints, at(b))
		subsets = append(subsets, fmt.Sprintf("{name: %s, labels: {version: %[1]s}}", b.Name))
	}
	return static("echo", endpoints...) + object("DestinationRule", "echo", "host: echo, subsets: ["+strings.Join(subsets, ", ")+"]")
}

// routes returns echo's VirtualService, given the fields of each route.
func routes(http ...string) string {
	return object("VirtualService", "echo", "hosts: [echo], http: [{"+strings.Join(http, "}, {")+"}]")
}

func to(subset string) string { return "route: [{destination: {host: echo, subset: " + subset + "}}]" }

// when starts a route for the calls of [channel.in].
func when(name string) string { return "match: [{headers: {x-case: {exact: " + name + "}}}], " }
