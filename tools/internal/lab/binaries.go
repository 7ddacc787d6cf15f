package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const crdFile, gatewayCRDs = "istio-crds.yaml", "gateway-crds"

// provided returns the path of a file that provide put in this run's folder.
func provided(name string) string {
	dir := os.Getenv(runDirEnv)
	if dir == "" {
		panic("lab: TestMain must call lab.Main")
	}
	return filepath.Join(dir, name)
}

func newRunDir(root string) (string, error) {
	parent := filepath.Join(root, "out", "lab")
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "run-")
}

// provide fills dir with all that a run needs, since nothing can be downloaded
// from inside the namespace.
func provide(root, dir string) error {
	apiServer, err := findAPIServer(root)
	if err != nil {
		return err
	}
	if err := build(root, dir, "pilotd", "./pilot/cmd/pilotd", builtWithRace()); err != nil {
		return err
	}
	if err := build(root, dir, "etcd", "go.etcd.io/etcd/server/v3", false); err != nil {
		return err
	}
	istioAPI, err := moduleDir("istio.io/api")
	if err != nil {
		return err
	}
	gatewayAPI, err := moduleDir("sigs.k8s.io/gateway-api")
	if err != nil {
		return err
	}
	return errors.Join(
		os.Symlink(filepath.Join(gatewayAPI, "config", "crd"), filepath.Join(dir, gatewayCRDs)),
		os.Symlink(apiServer, filepath.Join(dir, "kube-apiserver")),
		os.Symlink(filepath.Join(istioAPI, "kubernetes", "customresourcedefinitions.gen.yaml"), filepath.Join(dir, crdFile)))
}

// build keeps the binary beside dir, where go build finds it up to date next
// time. The hard link in dir stays the same file if another run rebuilds it.
func build(root, dir, name, pkg string, race bool) error {
	// The tag is that of a release. Under the race detector, it would have Envoy's protos compiled once more.
	kept, tags := filepath.Join(filepath.Dir(dir), name), "disable_pgv"
	if race {
		kept, tags = kept+"-race", ""
	}
	lock, err := os.Create(kept + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	// Stamping would relink after every commit, and DWARF doubles the time to link.
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-tags="+tags, "-buildvcs=false", "-ldflags=-w", "-o", kept, pkg)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return os.Link(kept, filepath.Join(dir, name))
}

// Build builds one of the project's programs, such as ./tools/smoke, and returns its path.
func Build(t T, pkg string) string {
	t.Helper()
	name := filepath.Base(pkg)
	if err := build(InModule(""), provided(""), name, pkg, builtWithRace()); !errors.Is(err, fs.ErrExist) {
		Must(t, err)
	}
	return provided(name)
}

// FindTool returns the path of a program that tools/install.sh provides.
func FindTool(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(InModule("out/tools/bin/" + name))
	if err != nil {
		t.Fatalf(`%v; run the tests through make, which installs it`, err)
	}
	return path
}

// InModule returns the path of a file of the project.
func InModule(path string) string { return filepath.Join(os.Getenv(rootEnv), path) }

func builtWithRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func moduleDir(module string) (string, error) {
	cmd := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("find module %s: %w", module, err)
	}
	return strings.TrimSpace(string(out)), nil
}

func findAPIServer(root string) (string, error) {
	candidates := []string{"kube-apiserver", filepath.Join(root, "out", "tools", "bin", "kube-apiserver")}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = slices.Insert(candidates, 0, filepath.Join(assets, "kube-apiserver"))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", errors.New(`kube-apiserver is not in $KUBEBUILDER_ASSETS, on PATH or in out/tools/bin; "make kube-apiserver" installs it`)
}

// dependOnSources makes go test's cached result depend on pilotd's sources,
// which the test does not import. The cache notes the files and folders that a
// test opens, but only once m.Run has begun.
var dependOnSources = sync.OnceFunc(func() {
	for _, name := range []string{"go.mod", "go.sum", "bootstrap", "manifests", "pilot", "pkg", "tools/smoke", "tools/sidecar/app"} {
		// The visit is all that matters: a missing path is noted as missing.
		_ = filepath.WalkDir(InModule(name), func(string, fs.DirEntry, error) error { return nil })
	}
})
