// Package durable writes files so that a full disk or a power cut leaves no part of one in use.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Stage writes files that only their owner can read to a new hidden folder in dir, and returns its path.
// After a failure nothing is left.
func Stage(dir string, files map[string][]byte) (string, error) {
	staging, err := os.MkdirTemp(dir, ".staging-")
	if err != nil {
		return "", err
	}
	for name, data := range files {
		if err == nil {
			err = Create(filepath.Join(staging, name), data, 0o600)
		}
	}
	if err == nil {
		err = SyncDir(staging)
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(staging))
	}
	return staging, nil
}

// Unstage moves each file of a staging folder into the folder above, and removes it. It can be repeated after a crash.
func Unstage(staging string) error {
	entries, err := os.ReadDir(staging)
	if err != nil {
		return err
	}
	dir := filepath.Dir(staging)
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(staging, entry.Name()), filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return errors.Join(SyncDir(dir), os.Remove(staging))
}

// Create writes a new file through to the disk, with that mode whatever the umask.
func Create(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
}

// SyncDir makes the creations and renames in a folder outlast a power cut.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
