package e2e

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const (
	checkedEntry = `---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: echo, namespace: shop}
spec: {hosts: [echo.example.com], resolution: STATIC, ports: [{name: grpc, number: 7070}]}
`
	checkedRoute = `---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: echo, namespace: shop}
spec:
  hosts: [echo.example.com]
  http:
  - corsPolicy: {}
    route:
    - destination:
        host: echo.example.com
        subset: v2
`
	checkedSubsets = `---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: echo, namespace: shop}
spec: {host: echo.example.com, subsets: [{name: v2}]}
`
)

func TestCheckCommand(t *testing.T) {
	t.Parallel()
	dir, mesh := t.TempDir(), filepath.Join(t.TempDir(), "mesh")
	route := filepath.Join(dir, "routes", "echo.yaml")
	saveFile(t, route, checkedRoute)
	saveFile(t, filepath.Join(dir, "entry.yaml"), checkedEntry)
	saveFile(t, mesh, "defaultDestinationRuleExportTo: ['~']\n")
	expect := func(status int, want string, args ...string) {
		t.Helper()
		if got := lab.RunPilotd(t, append([]string{"check"}, args...)...); got.ExitCode != status || !strings.Contains(got.Stdout+got.Stderr, want) {
			t.Errorf("check %q: want status %d and %q, got %+v", args, status, want, got)
		}
	}
	expect(1, route+":12: error: VirtualService shop/echo: spec.http[0].route[0].destination.subset", dir)
	saveFile(t, filepath.Join(dir, "subsets.yml"), checkedSubsets)
	expect(0, route+":8: warning", dir)
	expect(0, "3 objects checked: 0 errors, 1 warning\n", dir, route)
	expect(1, "which the client does not get", dir, "--meshConfig", mesh)
	expect(0, "[]\n", "-o", "json", filepath.Join(dir, "entry.yaml"))
	expect(0, "nothing is checked", "-")
	saveFile(t, route, strings.Replace(checkedRoute, "shop}", "shop, labels: {istio.io/rev: canary}}", 1))
	expect(0, `it is for revision "canary"`, route)
	expect(1, "destination.subset", route, filepath.Join(dir, "entry.yaml"), "--revision", "canary")
	saveFile(t, route)
	expect(0, route+": warning: the file is empty", dir)
	expect(1, "no such file", filepath.Join(dir, "missing"))
	expect(1, "has no .yaml", t.TempDir())
	expect(1, "text or json", dir, "-o", "yaml")
	expect(1, "name a file")
}

func TestServerShowsWhatCheckFinds(t *testing.T) {
	t.Parallel()
	pilot, file := pilotOnFiles(t, checkedEntry, checkedRoute)
	type finding struct{ Severity, Code, Field, Cause, Effect string }
	agree := func(count int) {
		t.Helper()
		var want []finding
		lab.Must(t, json.Unmarshal([]byte(lab.RunPilotd(t, "check", "-o", "json", file).Stdout), &want))
		if len(want) != count {
			t.Fatalf("check found %+v, want %d findings", want, count)
		}
		lab.Eventually(t, func() error {
			var got []finding
			pilot.GetJSON("/debug/findings", &got)
			// Files do not tell which endpoints there will be.
			if got = slices.DeleteFunc(got, func(f finding) bool { return f.Code == "NoEndpoints" }); !cmp.Equal(want, got) {
				return errors.New(cmp.Diff(want, got))
			}
			return nil
		})
	}
	agree(2)
	saveFile(t, file, checkedEntry, checkedRoute, checkedSubsets)
	agree(1)
	// No rule changes here, only a service.
	saveFile(t, file, strings.Replace(checkedEntry, "echo.example", "ecko.example", 1), checkedRoute, checkedSubsets)
	agree(3)
}
