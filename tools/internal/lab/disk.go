package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Disk is a small file system of a test's own, which can run out of space.
type Disk struct {
	Dir string

	t T
}

// NewDisk mounts a disk of that many bytes. The mount is in another process's namespace, and goes with it.
func NewDisk(t T, size int) *Disk {
	t.Helper()
	dir := t.TempDir()
	holder := holdNamespace(t, "--mount", fmt.Sprintf("mount -t tmpfs -o size=%d tmpfs %q", size, dir))
	return &Disk{Dir: "/proc/" + holder + "/root" + dir, t: t}
}

// Fill takes up all but that many pages of memory. A small file needs one.
func (d *Disk) Fill(freePages int) {
	d.t.Helper()
	file, err := os.Create(d.filler())
	Must(d.t, err)
	defer file.Close()
	page, size := make([]byte, os.Getpagesize()), 0
	for err == nil {
		var n int
		n, err = file.Write(page)
		size += n
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: %v", err)
	}
	Must(d.t, file.Truncate(int64(size-freePages*len(page))))
}

// Free undoes Fill.
func (d *Disk) Free() {
	d.t.Helper()
	Must(d.t, os.Remove(d.filler()))
}

func (d *Disk) filler() string { return filepath.Join(d.Dir, "filler") }
