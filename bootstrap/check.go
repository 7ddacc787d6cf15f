package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Check returns nil if gRPC would accept the bootstrap file at path, and could
// use every certificate that it names: the files are readable and parse, each
// key matches its certificate, and the certificates are within their validity.
// Otherwise the error names the file and the cause. Each call reads afresh.
func Check(path string) error {
	if err := check(path); err != nil {
		return fmt.Errorf("bootstrap file %s: %w", path, err)
	}
	return nil
}

func check(path string) error {
	data, err := readRegularFile(path)
	if err != nil {
		return err
	}
	credentials, err := parse(data)
	if err != nil {
		return err
	}
	for _, c := range credentials {
		if err := checkCertificates(c.files); err != nil {
			return fmt.Errorf("%s: %w", c.field, err)
		}
	}
	return nil
}

// maxFileSize is far above any bundle of roots.
const maxFileSize = 16 << 20

// readRegularFile follows links, but waits on no pipe and reads no device. Its
// errors leave the path for the caller to name.
func readRegularFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) == 0:
		return nil, errors.New("it is empty")
	case len(data) > maxFileSize:
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	}
	return data, nil
}
