package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// stepped follows the working directory on a clock of its own. Each call of
// the function that it returns scans, lets a time pass, and scans again.
func stepped(t *testing.T) (*observed, func(time.Duration)) {
	t.Chdir(t.TempDir())
	o := newObserved()
	f, now := newFolder(o.Store, sourceID{}, ParseFile), time.Now()
	return o, func(d time.Duration) {
		for _, step := range []time.Duration{0, d} {
			now = now.Add(step)
			l, err := listFolder(".", func(string) {})
			must(t, err)
			findings, _ := f.sync(l, nil, now)
			o.findings.Set("folder", findings...)
		}
	}
}

func TestBrokenFilesKeepTheirContent(t *testing.T) {
	o, pass := stepped(t)
	write(t, "a.yaml", workloadYAML("a", "::1"))
	pass(settleTime)
	for _, text := range []string{"", "apiVers", "apiVersion: networking.istio.io/v1\nkind: Work", "a: [", workloadYAML("a", "")} {
		must(t, os.Remove("a.yaml"))
		pass(settleTime)
		write(t, "a.yaml", text)
		pass(time.Minute)
		pass(time.Minute)
		o.expect(t, "a=::1")
		if !o.reports("a.yaml") {
			t.Errorf("no finding for %q", text)
		}
	}
	write(t, "a.yaml", "# nothing\n")
	pass(settleTime)
	pass(removalGrace)
	o.expect(t, "a=::1", "")
}

func TestMovingAnObjectLeavesNoGap(t *testing.T) {
	o, pass := stepped(t)
	write(t, "a.yaml", workloadYAML("a", "::1"))
	pass(settleTime)
	must(t, os.Remove("a.yaml"))
	pass(removalGrace / 2)
	write(t, "sub/b.yml", workloadYAML("a", "::2"))
	pass(settleTime)
	pass(time.Minute)
	o.expect(t, "a=::1", "a=::2")
}

func TestAWriterIsWaitedFor(t *testing.T) {
	o, pass := stepped(t)
	file, err := os.Create("a.yaml")
	must(t, err)
	_, err = file.WriteString(workloadYAML("a", "10.0.0.1"))
	must(t, err)
	pass(settleTime / 2)
	if runtime.GOOS == "linux" {
		pass(time.Second)
	}
	_, err = file.WriteString(workloadYAML("b", "10.0.0.2"))
	must(t, err)
	must(t, file.Close())
	pass(settleTime)
	o.expect(t, "a=10.0.0.1 b=10.0.0.2")
}

func TestOddEntriesHarmNothing(t *testing.T) {
	o, pass := stepped(t)
	for _, name := range []string{".#a.yaml", "a.yaml~", "#a.yaml#", "a.yaml.tmp", ".git/a.yaml"} {
		write(t, name, workloadYAML("stray", "::9"))
	}
	write(t, "sub/a.yaml", workloadYAML("a", "::1"))
	must(t, os.Symlink("..", "sub/up"))
	must(t, os.Symlink("sub/a.yaml", "again.yaml"))
	must(t, os.Symlink("loop.yaml", "loop.yaml"))
	must(t, syscall.Mkfifo("pipe.yaml", 0o600))
	pass(settleTime)
	o.expect(t, "a=::1")
	if !o.reports("pipe.yaml: cannot read it: not a regular file") || !o.reports("loop.yaml") || o.reports("also defined") {
		t.Errorf("findings are %v", o.findings.List())
	}
}

func TestWatchDirFollowsTheFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	o, log := newObserved(), slog.New(slog.DiscardHandler)
	if err := WatchDir(t.Context(), "conf", o.Store, o.findings, log); err == nil || !strings.Contains(err.Error(), "conf: no such file") {
		t.Fatalf("a missing folder gives %v", err)
	}
	// The deadline is short of the periodic rescan, so that events must do the work.
	await := func(done func() bool) {
		t.Helper()
		for deadline := time.Now().Add(rescanInterval - time.Second); !done(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("states are %q, findings %v", o.history(), o.findings.List())
			}
		}
	}
	reach := func(state string) {
		t.Helper()
		await(func() bool { states := o.history(); return states[len(states)-1] == state })
	}
	mount := func(version, address string) {
		write(t, "conf/"+version+"/a.yaml", workloadYAML("a", address))
		must(t, os.Symlink(version, "conf/..data_tmp"))
		must(t, os.Rename("conf/..data_tmp", "conf/..data"))
	}
	mount("..1", "::1")
	must(t, os.Symlink("..data/a.yaml", "conf/a.yaml"))
	must(t, WatchDir(t.Context(), "conf", o.Store, o.findings, log))
	o.expect(t, "a=::1")

	mount("..2", "::2")
	must(t, os.RemoveAll("conf/..1"))
	reach("a=::2")

	must(t, os.Rename("conf", "old"))
	await(func() bool { return o.reports("cannot read the folder") })
	write(t, "new/sub/a.yaml", workloadYAML("a", "::3"))
	must(t, os.Rename("new", "conf"))
	reach("a=::3")

	write(t, "conf/sub/a.yaml", workloadYAML("a", "::4"))
	reach("a=::4")
	write(t, "conf/sub/a.tmp", workloadYAML("a", "::5"))
	must(t, os.Rename("conf/sub/a.tmp", "conf/sub/a.yaml"))
	reach("a=::5")
	must(t, os.RemoveAll("conf/sub"))
	reach("")
	o.expect(t, "a=::1", "a=::2", "a=::3", "a=::4", "a=::5", "")
}
