//go:build interop

package sidecar

import (
	"net/url"
	"strings"
	"testing"
)

func TestExplainForASidecar(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	s.istio("VirtualService", "web", `{hosts: [web], http: [{match: [{queryParams: {old: {exact: "1"}}}], redirect: {uri: /new}}, {route: [{destination: {host: web}}]}],
		tls: [{match: [{sniHosts: [web]}], route: [{destination: {host: web, port: {number: 9000}}}]}]}`)
	pods := s.start(podSpec{Name: "web-1", App: "web"}, podSpec{Name: "web-2", App: "web", Unmeshed: true})
	for target, want := range map[string][]string{
		"web:80":                   {`"sidecar":true`, "(HTTP)", "query parameter old", "redirected", "least request", `"transport":"mutual TLS"`, `"transport":"plaintext"`},
		s.ServiceAddr("web", 8443): {"(TLS)", "with the server name web", "outbound|9000||web." + s.Name},
		"nowhere.example:80":       {"passes the connection on"},
	} {
		expectPage(t, "/debug/explain?"+url.Values{"target": {target}, "pod": {s.Name + "/" + pods[0].Name}}.Encode(), want...)
	}
}

func withoutSpaces(text string) string { return strings.Join(strings.Fields(text), "") }
