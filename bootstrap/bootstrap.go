// Package bootstrap makes and checks the file that tells a gRPC library where its xDS
// control plane is and who the workload is. gRPC reads the file named by the
// environment variable GRPC_XDS_BOOTSTRAP.
package bootstrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Config is the content of a bootstrap file: JSON, which gRPC also takes in the
// environment variable GRPC_XDS_BOOTSTRAP_CONFIG.
type Config []byte

// WriteFile replaces the file at path, making its folder if need be. A reader
// sees the old content or the new, never a part. The mode is 0644 whatever the
// umask, because the workload often runs as another user.
func (c Config) WriteFile(path string) error {
	if err := replaceFile(path, c); err != nil {
		return fmt.Errorf("write bootstrap file %s: %w", path, err)
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	// Renaming would destroy a device, a pipe or a link such as /dev/stdout.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it exists and is not a regular file")
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	tmp, err := os.CreateTemp(dir, ".bootstrap-*")
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	const mode fs.FileMode = 0o644
	_, err = tmp.Write(data)
	if err := errors.Join(err, tmp.Chmod(mode), tmp.Sync(), tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), path)
}
