package ca

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pilotd/pilotd/pilot/internal/durable"
)

// newCADir holds a whole new CA while its files move into place. The rename that makes it is the moment of creation.
const newCADir = ".new-ca"

func readDir(dir string) (keyCertBundle, error) {
	stored := keyCertBundle{}
	for _, name := range slices.Concat(istioLayout.names(), tlsLayout.names()) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			stored[name] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(stored) == 0 {
		return nil, ErrNoRoot
	}
	return stored, nil
}

// readOwnDir is readDir for a folder in which pilotd may have begun to create a CA.
func readOwnDir(dir string) (keyCertBundle, error) {
	if _, err := os.Stat(filepath.Join(dir, newCADir)); err == nil {
		return nil, ErrNoRoot // createDir finishes it.
	}
	stored, err := readDir(dir)
	key, hasKey := stored[istioLayout.key]
	switch {
	case !hasKey || len(stored[istioLayout.cert]) > 0 || len(stored[tlsLayout.key]) > 0:
		return stored, err
	case len(key) == 0 && len(stored) == 1:
		return nil, ErrNoRoot // A full disk left this under earlier versions, and it holds nothing to lose.
	}
	return nil, fmt.Errorf("%s is missing or empty; restore it, or if a first start was cut short, empty the folder to get a new CA", istioLayout.cert)
}

// createDir stores all of root or none of it, unless the folder has a CA by now.
func createDir(dir string, root keyCertBundle) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Replicas may share the folder. The lock ends with its holder.
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", dir, err)
	}
	whole := filepath.Join(dir, newCADir)
	if _, err := os.Stat(whole); err == nil {
		return durable.Unstage(whole)
	}
	if _, err := readOwnDir(dir); !errors.Is(err, ErrNoRoot) {
		return err
	}
	staging, err := durable.Stage(dir, keyCertBundle{
		istioLayout.key: root[istioLayout.key], istioLayout.cert: root[istioLayout.cert], istioLayout.roots: root[istioLayout.roots],
	})
	if err != nil {
		// Without the staging folder's name, which differs at each attempt, this is one finding and not many.
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		return fmt.Errorf("creating a CA in %s: %w", dir, err)
	}
	if err := os.Rename(staging, whole); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := durable.SyncDir(dir); err != nil {
		return err
	}
	return durable.Unstage(whole)
}
