package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// epoch is the date of all that is packed, so that the bytes do not depend on the clock.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// entry is one member of a tar file. All belong to root.
type entry struct {
	header  tar.Header
	content []byte
}

func folder(name string, mode int64) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

func file(name string, mode int64, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content}
}

func symlink(name, target string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Mode: 0o777, Linkname: target}}
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	seen := map[string]bool{}
	for _, e := range entries {
		if seen[e.header.Name] {
			return fmt.Errorf("two files would be named %s", e.header.Name)
		}
		seen[e.header.Name] = true
		e.header.ModTime = epoch
		if err := archive.WriteHeader(&e.header); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

// replaceFile gives path what write writes. If that fails, path stays as it was.
func replaceFile(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".pack-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Chmod(0o644), draft.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return os.Rename(draft.Name(), path)
}
