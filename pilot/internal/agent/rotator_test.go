package agent

import (
	"bytes"
	"crypto"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// tendOnce returns what the folder then holds.
func tendOnce(t *testing.T, rotator *certRotator) pemFiles {
	t.Helper()
	must(t, rotator.tend(t.Context()))
	files, _, err := certDir(rotator.security.CertDir).read()
	must(t, err)
	return files
}

func TestRenewal(t *testing.T) {
	ca := newFakeCA(t)
	rotator := ca.start()
	first := tendOnce(t, rotator)
	// The backdated NotBefore must not bring it forward.
	if after := rotator.due.Sub(rotator.current.Load().received); after < 26*time.Minute || after > 34*time.Minute {
		t.Errorf("an hour's certificate is due after %v", after)
	}
	if !tendOnce(t, rotatorFor(rotator.security)).equal(first) {
		t.Error("a restart replaced a fresh certificate")
	}
	last := first
	expectNewKey := func(when string) {
		t.Helper()
		next := tendOnce(t, rotator)
		if bytes.Equal(next.key, last.key) {
			t.Errorf("no new key %s", when)
		}
		last = next
	}
	must(t, os.Remove(filepath.Join(rotator.security.CertDir, keyName)))
	expectNewKey("after the file was lost")
	must(t, os.WriteFile(rotator.security.RootFile, []byte(ca.rootPEM()+newFakeCA(t).rootPEM()), 0o600))
	expectNewKey("after the roots changed")

	must(t, os.WriteFile(rotator.security.TokenFile, []byte("stale"), 0o600))
	rotator.due = time.Time{}
	expectNewKey("with a stale token and a valid certificate")

	must(t, os.Remove(rotator.security.TokenFile))
	must(t, os.Remove(rotator.security.RootFile))
	rotator.security.tokenOptional, rotator.security.rootOptional, rotator.due = true, true, time.Time{}
	expectNewKey("on a VM, which has neither mount")

	other := rotatorFor(rotator.security)
	other.workload.ServiceAccount = "db"
	wantError(t, other.tend(t.Context()), "it names spiffe://cluster.local"+webID)
}

func TestBadAnswersAreNotWritten(t *testing.T) {
	ca, stranger := newFakeCA(t), newFakeCA(t)
	rotator := ca.start()
	good := tendOnce(t, rotator)
	root := ca.rootPEM()
	for cause, answer := range map[string]func(crypto.PublicKey) []string{
		"lacks":             func(key crypto.PublicKey) []string { return []string{ca.leaf(key, webID, time.Hour)} },
		"PEM":               func(crypto.PublicKey) []string { return []string{"junk", root} },
		"does not match":    func(crypto.PublicKey) []string { return []string{ca.leaf(ca.key.Public(), webID, time.Hour), root} },
		"expired":           func(key crypto.PublicKey) []string { return []string{ca.leaf(key, webID, -time.Hour), root} },
		"unknown authority": func(key crypto.PublicKey) []string { return []string{stranger.leaf(key, webID, time.Hour), root} },
		"/ns/bank/sa/web":   func(key crypto.PublicKey) []string { return []string{ca.leaf(key, "/ns/bank/sa/web", time.Hour), root} },
	} {
		bad := *ca
		bad.answer = answer
		rotator.security.CAAddr, rotator.due = bad.start().security.CAAddr, time.Time{}
		wantError(t, rotator.tend(t.Context()), cause)
		if files, _, _ := certDir(rotator.security.CertDir).read(); !files.equal(good) {
			t.Errorf("%s: the good files were replaced", cause)
		}
	}
}

func TestTheServerIsChecked(t *testing.T) {
	rotator := newFakeCA(t).start()
	rotator.security.ServerName = "other"
	wantError(t, rotator.tend(t.Context()), "--serverName")
	rotator.security.ServerName = "pilotd"
	must(t, os.WriteFile(rotator.security.RootFile, []byte(newFakeCA(t).rootPEM()), 0o600))
	wantError(t, rotator.tend(t.Context()), "unknown authority")
}

func TestWhoMayReadTheKeyAndUseTheSocket(t *testing.T) {
	ca := newFakeCA(t)
	for _, c := range []struct {
		inPod               bool
		folder, key, socket fs.FileMode
	}{
		{false, 0o755, 0o600, 0o600},
		{false, 0o777, 0o600, 0o600},
		{false, 0o777 | fs.ModeSticky, 0o600, 0o600},
		{true, 0o777 | fs.ModeSticky, 0o644, 0o666},
		{true, 0o777 | fs.ModeSticky | fs.ModeSetgid, 0o640, 0o660},
		{true, 0o777 | fs.ModeSetgid, 0o640, 0o660},
		{true, 0o777, 0o644, 0o666},
	} {
		rotator := ca.start()
		dir := rotator.security.CertDir
		rotator.security.inPod = c.inPod
		must(t, os.Chmod(dir, c.folder))
		tendOnce(t, rotator)
		socket, err := rotator.security.listen(t.Context(), filepath.Join(dir, "XDS"))
		must(t, err)
		for name, want := range map[string]fs.FileMode{keyName: c.key, "XDS": c.socket, chainName: 0o644} {
			info, err := os.Stat(filepath.Join(dir, name))
			must(t, err)
			if got := info.Mode().Perm(); got != want {
				t.Errorf("%+v: %s has mode %v, want %v", c, name, got, want)
			}
		}
		_, err = rotator.security.listen(t.Context(), filepath.Join(dir, "XDS"))
		wantError(t, err, "another process")
		must(t, socket.Close())
	}
}

func TestAStickyFolderGetsNoSymbolicLinks(t *testing.T) {
	dir := certDir(t.TempDir())
	// The first version has the links that the folder may hold from before.
	for _, text := range [][]byte{[]byte("1"), []byte("2"), []byte("3")} {
		must(t, dir.write(pemFiles{text, text, text}, 0o777))
		if files, _, _ := dir.read(); !files.equal(pemFiles{text, text, text}) || !dir.linked() {
			t.Errorf("after writing %s, the folder holds %s", text, files)
		}
		must(t, os.Chmod(string(dir), 0o777|fs.ModeSticky))
	}
	for _, name := range []string{chainName, keyName, rootsName} {
		if target, err := os.Readlink(dir.path(name)); err == nil {
			t.Errorf("%s is a link to %s", name, target)
		}
	}
}

// A file that is read later is never from an earlier version, in whichever order they are read.
func TestFilesChangeTogether(t *testing.T) {
	dir := certDir(t.TempDir())
	for _, name := range []string{chainName, keyName, rootsName} {
		must(t, os.WriteFile(dir.path(name), []byte("0"), 0o600))
	}
	const versions = 30
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 1; i <= versions && err == nil; i++ {
			text := []byte(strconv.Itoa(i))
			err = dir.write(pemFiles{text, text, text}, 0o700)
		}
		written <- err
	}()
	for seen := 0; len(written) == 0; {
		for _, name := range []string{chainName, keyName, rootsName} {
			data, err := os.ReadFile(dir.path(name))
			if os.IsNotExist(err) {
				continue // two swaps within one open
			}
			version, err := strconv.Atoi(string(data))
			if err != nil || version < seen {
				t.Errorf("%s holds %q after version %d was seen", name, data, seen)
			}
			seen = version
		}
	}
	must(t, <-written)
	if kept, _ := filepath.Glob(dir.path(versionPrefix + "*")); len(kept) != 2 {
		t.Errorf("kept %q, want two versions", kept)
	}
}
