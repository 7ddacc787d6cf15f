package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/durable"
)

// The three names are links through currentLink to a folder that holds one version,
// so that a single rename replaces them all. In a sticky folder, such as a pod's emptyDir
// in memory, Linux lets no other user follow those, so there they are hard links.
const (
	chainName = "cert-chain.pem"
	keyName   = "key.pem"
	rootsName = "root-cert.pem"

	currentLink   = ".current"
	versionPrefix = ".version-"
)

// certDir is the folder from which the workload reads its certificates.
type certDir string

func (d certDir) path(name string) string { return filepath.Join(string(d), name) }

// read returns the files, and when the certificate was written.
func (d certDir) read() (files pemFiles, written time.Time, err error) {
	info, err := os.Stat(d.path(chainName))
	if err != nil {
		return files, written, err
	}
	var errs [3]error
	files.chain, errs[0] = os.ReadFile(d.path(chainName))
	files.key, errs[1] = os.ReadFile(d.path(keyName))
	files.roots, errs[2] = os.ReadFile(d.path(rootsName))
	written = info.ModTime()
	if written.After(time.Now()) {
		written = time.Now()
	}
	return files, written, errors.Join(errs[:]...)
}

// write replaces the three files in one step. Only the audience may read the key.
func (d certDir) write(files pemFiles, audience fs.FileMode) error {
	// Plain files become links one at a time, so that must not change what they hold.
	if old, _, err := d.read(); err == nil && !d.linked() {
		if err := d.publish(old, audience); err != nil {
			return err
		}
	}
	return d.publish(files, audience)
}

func (d certDir) sticky() bool {
	info, err := os.Stat(string(d))
	return err == nil && info.Mode()&fs.ModeSticky != 0
}

func (d certDir) linked() bool {
	return d.leadsToCurrent(chainName) && d.leadsToCurrent(keyName) && d.leadsToCurrent(rootsName)
}

func (d certDir) leadsToCurrent(name string) bool {
	target := filepath.Join(currentLink, name)
	if !d.sticky() {
		found, _ := os.Readlink(d.path(name))
		return found == target
	}
	have, _ := os.Lstat(d.path(name)) // what is absent is the same as nothing
	want, _ := os.Stat(d.path(target))
	return os.SameFile(have, want)
}

func (d certDir) publish(files pemFiles, audience fs.FileMode) error {
	previous, _ := os.Readlink(d.path(currentLink)) // absent the first time
	version, err := os.MkdirTemp(string(d), versionPrefix)
	if err != nil {
		return err
	}
	// The files come before the chmod, which clears the setgid bit that gives them their group.
	err = errors.Join(
		durable.Create(filepath.Join(version, chainName), files.chain, 0o644),
		durable.Create(filepath.Join(version, keyName), files.key, 0o644&audience),
		durable.Create(filepath.Join(version, rootsName), files.roots, 0o644),
		os.Chmod(version, 0o755),
		durable.SyncDir(version))
	if err == nil {
		err = d.link(os.Symlink, currentLink, filepath.Base(version))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(version))
	}
	if !d.linked() {
		makeLink, from := os.Symlink, currentLink
		if d.sticky() {
			makeLink, from = os.Link, version
		}
		for _, name := range []string{rootsName, keyName, chainName} {
			if err := d.link(makeLink, name, filepath.Join(from, name)); err != nil {
				return err
			}
		}
	}
	// The previous version stays for a reader that is half-way through the links.
	return errors.Join(durable.SyncDir(string(d)), d.prune(filepath.Base(version), previous))
}

func (d certDir) link(makeLink func(target, path string) error, name, target string) error {
	next := d.path(".next")
	_ = os.Remove(next) // there only after a crash; makeLink reports what matters
	if err := makeLink(target, next); err != nil {
		return err
	}
	return os.Rename(next, d.path(name))
}

func (d certDir) prune(current, previous string) error {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, versionPrefix) && name != current && name != previous {
			err = errors.Join(err, os.RemoveAll(d.path(name)))
		}
	}
	return err
}
