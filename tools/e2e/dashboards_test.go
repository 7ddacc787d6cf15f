//go:build ui

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const dashboardsDir = "../../manifests/dashboards/"

func TestDashboardAndAlertsUseRealMetrics(t *testing.T) {
	t.Parallel()
	alerts, err := os.ReadFile(dashboardsDir + "alerts.yaml")
	lab.Must(t, err)
	data, err := os.ReadFile(dashboardsDir + "pilotd.json")
	lab.Must(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	lab.Must(t, json.Unmarshal(data, &dashboard))

	// promtool checks the dashboard's queries as if they were recording rules.
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			queries += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	file := filepath.Join(t.TempDir(), "queries.yaml")
	lab.Must(t, os.WriteFile(file, []byte(queries), 0o644))
	if out, err := exec.Command(lab.FindTool(t, "promtool"), "check", "rules", dashboardsDir+"alerts.yaml", file).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}

	names := regexp.MustCompile(`\b(pilotd?|citadel|process|go)_\w+`).FindAllString(string(alerts)+queries, -1)
	if len(names) < len(dashboard.Panels) {
		t.Fatalf("found only %v", names)
	}
	for i, name := range names {
		names[i] = "\n" + name
	}
	p := newClusterPair(t)
	p.putWest("")
	pilot, _ := p.start("--etcdEndpoints", lab.StartEtcd(t).URL, "--configDir", t.TempDir())
	pilot.ExpectBody("/metrics", names...)
}

func TestDashboardAlertForNoReplica(t *testing.T) {
	t.Parallel()
	rules, err := filepath.Abs(dashboardsDir + "alerts.yaml")
	lab.Must(t, err)
	file := filepath.Join(t.TempDir(), "test.yaml")
	lab.Must(t, os.WriteFile(file, fmt.Appendf(nil, `rule_files: [%q]
tests:
- interval: 1m
  input_series:
  - {series: 'pilotd_encoded_resources{job="kubernetes-pods"}', values: 1x10 stale}
  - {series: 'up{job="istiod"}', values: 1x20}
  promql_expr_test:
  - {expr: 'ALERTS{alertname="PilotdDown"}', eval_time: 9m, exp_samples: []}
  - {expr: 'count(ALERTS{alertname="PilotdDown", alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{}', value: 1}]}
`, rules), 0o644))
	if out, err := exec.Command(lab.FindTool(t, "promtool"), "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}
