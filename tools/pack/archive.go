package main

import (
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// writeArchive packs the files, by their base names, into a folder named after out.
func writeArchive(out string, files []string) error {
	top, ok := strings.CutSuffix(filepath.Base(out), ".tar.gz")
	if !ok || top == "" {
		return fmt.Errorf("the archive %q must be named NAME.tar.gz", out)
	}
	entries := []entry{folder(top, 0o755)}
	for _, name := range files {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		content, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		// The rest of the mode depends on the builder's umask.
		mode := int64(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		entries = append(entries, file(path.Join(top, info.Name()), mode, content))
	}
	return replaceFile(out, func(w io.Writer) error {
		compressed := gzip.NewWriter(w)
		return errors.Join(writeTar(compressed, entries), compressed.Close())
	})
}

// writeChecksums lists the files by their base names, in the format of sha256sum.
func writeChecksums(out string, files []string) error {
	return replaceFile(out, func(w io.Writer) error {
		for _, name := range slices.Sorted(slices.Values(files)) {
			content, err := os.ReadFile(name)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(content), filepath.Base(name)); err != nil {
				return err
			}
		}
		return nil
	})
}
