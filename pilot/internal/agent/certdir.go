package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The three names are links through currentLink to a folder that holds one version,
// so that a single rename replaces them all.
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
	if written = info.ModTime(); written.After(time.Now()) {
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

func (d certDir) linked() bool {
	for _, name := range []string{chainName, keyName, rootsName} {
		if target, _ := os.Readlink(d.path(name)); target != filepath.Join(currentLink, name) {
			return false
		}
	}
	return true
}

func (d certDir) publish(files pemFiles, audience fs.FileMode) error {
	previous, _ := os.Readlink(d.path(currentLink)) // absent the first time
	version, err := os.MkdirTemp(string(d), versionPrefix)
	if err != nil {
		return err
	}
	// The files come before the chmod, which clears the setgid bit that gives them their group.
	err = errors.Join(
		writeSynced(filepath.Join(version, chainName), files.chain, 0o644),
		writeSynced(filepath.Join(version, keyName), files.key, 0o644&audience),
		writeSynced(filepath.Join(version, rootsName), files.roots, 0o644),
		os.Chmod(version, 0o755),
		syncDir(version))
	if err == nil {
		err = d.link(currentLink, filepath.Base(version))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(version))
	}
	if !d.linked() {
		for _, name := range []string{rootsName, keyName, chainName} {
			if err := d.link(name, filepath.Join(currentLink, name)); err != nil {
				return err
			}
		}
	}
	// The previous version stays for a reader that is half-way through the links.
	return errors.Join(syncDir(string(d)), d.prune(filepath.Base(version), previous))
}

func (d certDir) link(name, target string) error {
	next := d.path(".next")
	_ = os.Remove(next) // there only after a crash; Symlink reports what matters
	if err := os.Symlink(target, next); err != nil {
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

func writeSynced(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
}

// syncDir makes a rename outlast a power cut: a VM has no other copy of its key.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
