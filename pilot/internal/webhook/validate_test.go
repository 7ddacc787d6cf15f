package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// answerTo returns "refused: CAUSE", or "admitted" and the warnings.
func answerTo(ctx context.Context, t *testing.T, handler http.Handler, kind *config.Kind, labels, spec string) string {
	t.Helper()
	object, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {name: a, labels: {%s}}, spec: {%s}}", labels, spec))
	if err != nil {
		t.Fatal(err)
	}
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind{Group: kind.Group, Kind: kind.Name}, Name: "a", Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: object},
	}}
	body, err := json.Marshal(review)
	if err != nil {
		t.Fatal(err)
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, "/validate", bytes.NewReader(body)))
	if err := json.Unmarshal(recorder.Body.Bytes(), &review); err != nil {
		t.Fatal(err)
	}
	if !review.Response.Allowed {
		return "refused: " + review.Response.Result.Message
	}
	return fmt.Sprint("admitted ", review.Response.Warnings)
}

func validating(audit func(*config.Object) []model.Finding) http.Handler {
	return Handler(Options{Audit: audit, Metrics: prometheus.NewRegistry()})
}

func noFindings(*config.Object) []model.Finding { return nil }

func routeWith(fields string) string {
	return "hosts: [a], http: [{route: [{destination: {host: a}}], " + fields + "}]"
}

const badRegex = "match: [{uri: {regex: '('}}]"

func TestWhatIstioAcceptsIsAdmitted(t *testing.T) {
	const served, unserved, refused = "served", "not served", "refused"
	const claim = "match: [{headers: {'@request.auth.claims.team': {exact: a}}, withoutHeaders: {'@request.auth.claims[a][b]': {}}}]"
	policy := func(fields string) string { return "host: a, trafficPolicy: {" + fields + "}" }
	locality := func(fields string) string { return policy("loadBalancer: {localityLbSetting: {" + fields + "}}") }
	var manyHeaders string
	for i := range 20 {
		manyHeaders += fmt.Sprintf("h%d: {exact: a}, ", i)
	}
	manyHosts := strings.Repeat("a.example, ", 20_001)
	handler := validating(noFindings)
	for _, c := range []struct {
		kind       *config.Kind
		spec, want string
	}{
		{config.VirtualService, "gateways: [edge], " + routeWith(claim), served},
		{config.VirtualService, routeWith(claim), refused},
		{config.VirtualService, routeWith(badRegex), refused},
		{config.VirtualService, routeWith("fault: {abort: {}, delay: {}}"), served},
		{config.VirtualService, routeWith("fault: {abort: {httpStatus: 600}}"), unserved},
		{config.VirtualService, routeWith(`match: [{uri: {regex: '\Qa'}}]`), unserved},
		{config.VirtualService, routeWith("match: [{uri: {regex: '" + strings.Repeat("a{1000}", 20) + "'}}]"), unserved},
		{config.VirtualService, routeWith("match: [{withoutHeaders: {" + manyHeaders + "}}]"), unserved},
		{config.VirtualService, "hosts: [a], http: [{laterAction: {}}]", unserved},
		{config.VirtualService, "hosts: [a], http: [{delegate: {}}]", unserved},
		{config.VirtualService, "hosts: [a], http: [{route: [{destination: {host: '123'}}]}]", unserved},
		{config.VirtualService, "hosts: [a], http: [{route: [{destination: {host: 10.0.0.256}}]}]", refused},
		{config.DestinationRule, locality("distribute: [{from: a, to: {b: 100}}], failoverPriority: [a]"), served},
		{config.DestinationRule, locality("distribute: [{from: 'us*', to: {b: 100}}]"), unserved},
		{config.DestinationRule, locality("distribute: [{from: a, to: {b: 99}}]"), refused},
		{config.DestinationRule, policy("loadBalancer: {consistentHash: {httpHeaderName: 'a b', ringHash: {minimumRingSize: 99999999}}}"), unserved},
		{config.DestinationRule, policy("loadBalancer: {simple: LATER_POLICY}"), unserved},
		{config.DestinationRule, policy("tls: {mode: SIMPLE, laterField: true}"), unserved},
		{config.Sidecar, "egress: [{hosts: ['*/*', '~shop/*']}]", served},
		{config.ServiceEntry, "resolution: DNS, ports: [{name: a, number: 80, protocol: HTTP}], hosts: [" + manyHosts + "]", unserved},
		{config.AuthorizationPolicy, "rules: [{from: [{source: {laterField: [a]}}]}]", unserved},
		{config.AuthorizationPolicy, "rules: [{to: [{operation: {ports: ['0']}}]}]", unserved},
		{config.AuthorizationPolicy, "rules: [{to: [{operation: {ports: [http]}}]}]", refused},
		{config.AuthorizationPolicy, "rules: [{when: [{key: 'request.headers[a b]', values: [a]}]}]", unserved},
		{config.PeerAuthentication, "selector: {matchLabels: {app: 'a b'}}", unserved},
		{config.PeerAuthentication, "selector: {matchLabels: {app: 'a*'}}", refused},
	} {
		answer, got := answerTo(t.Context(), t, handler, c.kind, "", c.spec), served
		if strings.HasPrefix(answer, refused) {
			got = refused
		} else if strings.Contains(answer, "within pilotd the object is refused") {
			got = unserved
		}
		if got != c.want {
			t.Errorf("%.200s\nis %s, want %s: %.300s", c.spec, got, c.want, answer)
		}
	}
}

func TestAnotherRevisionsObjectIsNotJudged(t *testing.T) {
	for revision, want := range map[string]string{"canary": "admitted []", "default": "refused"} {
		got := answerTo(t.Context(), t, validating(noFindings), config.VirtualService, "istio.io/rev: "+revision, routeWith(badRegex))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", revision, got, want)
		}
	}
}

func TestAnAdmissionHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		release := make(chan struct{})
		handler := validating(func(*config.Object) []model.Finding {
			started.Add(1)
			<-release
			return nil
		})
		ask := func(fields string) string {
			return answerTo(t.Context(), t, handler, config.VirtualService, "", routeWith(fields))
		}
		for range 20 {
			if got := ask("corsPolicy: {}"); !strings.Contains(got, "too busy") || !strings.Contains(got, "no CORS") {
				t.Errorf("got %s", got)
			}
		}
		if got := ask(badRegex); started.Load() != 4 || !strings.HasPrefix(got, "refused") {
			t.Errorf("%d audits are running, and an invalid object is %s", started.Load(), got)
		}
		close(release)
		synctest.Wait()
		if got := ask("name: a"); got != "admitted []" {
			t.Errorf("afterwards: %s", got)
		}
	})
}
