package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// evict drops a program from the page cache. One that has just been linked is
// cached in large pages, of which up to 15 MiB more would count as resident.
func evict(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}
