package lab

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// RenderChart runs helm template on the packaged chart. The error holds what helm printed.
func RenderChart(t T, namespace string, helmArgs ...string) (string, error) {
	t.Helper()
	helm, chart := FindTool(t, "helm"), Chart(t)
	return output(exec.Command(helm, append([]string{"template", "pilotd", chart, "--namespace", namespace}, helmArgs...)...))
}

// Chart returns the path of the packaged chart.
func Chart(t T) string {
	t.Helper()
	chart, err := packagedChart()
	Must(t, err)
	return chart
}

var packagedChart = sync.OnceValues(func() (string, error) {
	_, err := output(exec.Command(InModule("manifests/charts/package.sh"), "v0.0.1", provided("")))
	return provided("pilotd-0.0.1.tgz"), err
})

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), err
}

// chartToken returns a token of the chart's service account, as installed in a namespace.
// A pilotd that runs with it shows that the chart's RBAC is enough for what the test does.
func (a *APIServer) chartToken(t T, namespace string) string {
	t.Helper()
	rbac, err := RenderChart(t, namespace, "--set=crds.install=false", "--show-only=templates/rbac.yaml")
	Must(t, err)
	home := a.Namespace(t, namespace)
	home.Apply(rbac)
	home.awaitChartRBAC()
	return home.Token("pilotd")
}

// awaitChartRBAC waits until the authorizer has seen both of the chart's roles.
func (n *Namespace) awaitChartRBAC() {
	n.t.Helper()
	for _, resource := range []string{"pods", "secrets"} {
		Eventually(n.t, func() error {
			review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + n.Name + ":pilotd",
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: n.Name, Verb: "list", Resource: resource},
			}}
			err := n.Cluster.do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, &review)
			if err == nil && !review.Status.Allowed {
				err = fmt.Errorf("the chart's service account may not list %s", resource)
			}
			return err
		})
	}
}
