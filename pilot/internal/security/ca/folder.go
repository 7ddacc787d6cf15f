package ca

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pilotd/pilotd/pilot/internal/durable"
)

// newCADir holds a whole new CA while its files move into place. The rename that makes it is the moment of the change.
const newCADir = ".new-ca"

func readDir(dir string) (keyCertBundle, error) {
	stored := keyCertBundle{}
	for _, name := range slices.Concat(istioLayout.names(), tlsLayout.names(), standbyNames()) {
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

// lockDir keeps replicas that share a folder, and a rotation, out of each other's way. The lock ends with its holder.
func lockDir(dir string, how int) (unlock func(), err error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), how); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", dir, err), lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

// readSettledDir never sees half of a change. A folder that cannot be locked cannot be changed by pilotd either.
func readSettledDir(dir string) (keyCertBundle, error) {
	if unlock, err := lockDir(dir, syscall.LOCK_SH); err == nil {
		defer unlock()
	}
	return readOwnDir(dir)
}

// createDir stores all of root or none of it, unless the folder has a CA by now.
func createDir(dir string, root keyCertBundle) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	unlock, err := lockDir(dir, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	if err := finishDir(dir); err != nil {
		return err
	}
	if _, err := readOwnDir(dir); !errors.Is(err, ErrNoRoot) {
		return err
	}
	err = writeDir(dir, keyCertBundle{istioLayout.key: root[istioLayout.key], istioLayout.cert: root[istioLayout.cert], istioLayout.roots: root[istioLayout.roots]})
	if err != nil {
		return fmt.Errorf("creating a CA in %s: %w", dir, err)
	}
	return nil
}

// replaceDir writes all of files or none, if the folder still holds last. Without files, it only finishes a change that was cut short.
func replaceDir(dir string, last, files keyCertBundle) error {
	unlock, err := lockDir(dir, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	if err := finishDir(dir); err != nil || files == nil {
		return err
	}
	if now, err := readOwnDir(dir); err != nil || !now.isLike(last) {
		return cmp.Or(err, errChanged)
	}
	// The files are for their owner alone, so another user would lock pilotd out.
	if key, err := os.Stat(filepath.Join(dir, istioLayout.key)); err != nil || int(key.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return cmp.Or(err, errors.New("only the user that owns "+istioLayout.key+" may change it"))
	}
	return writeDir(dir, files)
}

func finishDir(dir string) error {
	if err := durable.Unstage(filepath.Join(dir, newCADir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// writeDir needs the lock.
func writeDir(dir string, files keyCertBundle) error {
	staging, err := durable.Stage(dir, files)
	// Without the staging folder's name, which differs at each attempt, this is one finding and not many.
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	} else if err != nil {
		return err
	}
	if err := os.Rename(staging, filepath.Join(dir, newCADir)); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := durable.SyncDir(dir); err != nil {
		return err
	}
	return finishDir(dir)
}
