//go:build interop

package sidecar

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// forbid takes a kind out of pilotd's role until allow is called, or else until the test ends.
func forbid(t *testing.T, plural string) (allow func()) {
	t.Helper()
	alone(t)
	chart, err := lab.RenderChart(t, mesh.System.Name, chartValues)
	lab.Must(t, err)
	documents := strings.Split(chart, "\n---\n")
	role := documents[slices.IndexFunc(documents, func(document string) bool {
		return strings.Contains(document, "\nkind: ClusterRole\n") && strings.Contains(document, plural)
	})]
	systemNamespace(t).Apply(strings.Replace(role, plural, "nothings", 1))
	allow = func() { systemNamespace(t).Apply(role) }
	t.Cleanup(allow)
	return allow
}

func TestTokensAcrossARestart(t *testing.T) {
	s := newScene(t)
	s.service("web")
	pods := s.start(podSpec{Name: "client", Unmeshed: true}, podSpec{Name: "web"})
	client, web := pods[0], pods[1]
	const port = 8600
	signer := newIssuer(t, "a", jose.ES256)
	client.serve(port, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, signer.jwks()) })
	s.jwtRules(fmt.Sprintf(`{issuer: a, jwksUri: "http://%s", presence: REQUIRED}`, client.Addr(port)))
	enforcedBy := func(p *pod) verdicts {
		url := "http://" + p.Addr(testapp.HTTPPort)
		return verdicts{[]call{client.get(url, "Authorization", "Bearer "+signer.token("x")), client.tcp(p.Addr(testapp.TCPPort))}, []call{client.get(url)}}
	}
	enforcedBy(web).await(t, unauthorized)
	calls := startLoad(t, map[string]call{"with a token": enforcedBy(web).pass[0]})
	restart := func() {
		stopPilotd(t, syscall.SIGTERM)()
		lab.Eventually(t, func() error {
			if web.stat(t, `^control_plane\.connected_state$`) == 0 || !strings.Contains(debugPage(t, "/debug/syncz"), "web."+s.Name) {
				return errors.New("web has not come back to pilotd")
			}
			return nil
		})
		calls.await(30)
	}
	restart()

	// Rules that cannot be read are not taken for none.
	allow := forbid(t, "requestauthentications")
	restart()
	expectFindings(t, "pilotd may not list requestauthentications")
	enforcedBy(web).await(t, unauthorized)
	late := s.start(podSpec{Name: "late", App: "web"})[0]
	expectOf(t, 1, enforcedBy(late).pass[0], denied)
	expectOf(t, 1, enforcedBy(late).pass[1], refused)

	allow()
	enforcedBy(late).await(t, unauthorized)
	calls.await(30)
}
