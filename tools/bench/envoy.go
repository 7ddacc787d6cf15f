package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// withStockEnvoy keeps istiod from naming the filters that only its own Envoy has.
func (s subject) withStockEnvoy() subject {
	s.env = slices.Concat([]string{"PILOT_ENABLE_METADATA_EXCHANGE=false", "PILOT_ENABLE_ALPN_FILTER=false"}, s.env)
	return s
}

// configureIstiod stores its MeshConfig, which pilotd does not read.
func (c *cluster) configureIstiod(t lab.T, mesh string) {
	c.api.Namespace(t, "istio-system").Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio}, data: {mesh: %q}}", mesh))
}

func startEnvoy(t lab.T, bootstrap string) running {
	file := filepath.Join(t.TempDir(), "envoy.yaml")
	lab.Must(t, os.WriteFile(file, []byte(bootstrap), 0o600))
	envoy := lab.StartProgram(t, lab.FindTool(t, "envoy"), []string{"--config-path", file, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"}, nil, "")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Envoy logged: %.4000s", envoy.Log())
		}
	})
	return running{t: t, pid: envoy.PID()}
}
