package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// emptyDatabasePages is the size of a database that holds nothing.
const emptyDatabasePages = 4

// prepareFirstStart does nothing for a member that has run. etcd panics if the disk fills
// while it makes a new one, and may leave a part of a database that it can never open.
func prepareFirstStart(dir string) error {
	if wal.Exist(datadir.ToWALDir(dir)) {
		return nil
	}
	database := datadir.ToBackendFileName(dir)
	if info, err := os.Stat(database); err == nil && info.Size() < int64(emptyDatabasePages*os.Getpagesize()) {
		if err := os.Remove(database); err != nil {
			return err
		}
	}
	trial, err := os.Create(filepath.Join(dir, "trial"))
	if err != nil {
		return err
	}
	// The first log file, and a margin for the database.
	needed := wal.SegmentSizeBytes + 1_000_000
	if err = fileutil.Preallocate(trial, needed, true); err != nil {
		err = fmt.Errorf("a new member needs %d MB: %w", needed/1_000_000, err)
	}
	return errors.Join(err, trial.Close(), os.Remove(trial.Name()))
}
