package main

import (
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binDir = "usr/local/bin"
	// rootsFile is the first place where Go looks for the system's roots.
	rootsFile = "etc/ssl/certs/ca-certificates.crt"
	// user is numeric, or else the kubelet could not verify runAsNonRoot.
	user = "65532:65532"
)

// writeImage writes an image around the binary, in the format of "docker save".
func writeImage(out, imageName, binary string, links []string) error {
	tag, err := parseTag(imageName)
	if err != nil {
		return fmt.Errorf("image name %q: %w", imageName, err)
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	arch, err := staticLinuxArch(program)
	if err != nil {
		return fmt.Errorf("%s: %w", binary, err)
	}
	command := filepath.Base(binary)
	layer, err := newLayer(command, program, links)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{path.Join("/", binDir, command)},
			Env:        []string{"PATH=/" + binDir},
			User:       user,
			WorkingDir: "/",
		},
	})
	if err != nil {
		return err
	}
	image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}})
	if err != nil {
		return err
	}
	return replaceFile(out, func(w io.Writer) error { return tarball.Write(tag, image, w) })
}

// parseTag applies containerd's grammar first, since package name lets through what an import refuses.
func parseTag(imageName string) (name.Tag, error) {
	named, err := reference.ParseNormalizedNamed(imageName)
	if err != nil {
		return name.Tag{}, err
	}
	if reference.IsNameOnly(named) {
		return name.Tag{}, errors.New("it has no tag")
	}
	return name.NewTag(imageName)
}

// staticLinuxArch returns the program's architecture, if it can run in an image without libraries.
func staticLinuxArch(program []byte) (string, error) {
	binary, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", fmt.Errorf("not a Linux binary; build it with GOOS=linux: %w", err)
	}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			return "", errors.New("dynamically linked, and the image has no libraries; build it with CGO_ENABLED=0")
		}
	}
	arch, ok := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[binary.Machine]
	if !ok {
		return "", fmt.Errorf("built for %v, not for amd64 or arm64", binary.Machine)
	}
	return arch, nil
}

func newLayer(command string, program []byte, links []string) (v1.Layer, error) {
	entries := []entry{
		folder("etc", 0o755), folder("etc/ssl", 0o755), folder("etc/ssl/certs", 0o755),
		file(rootsFile, 0o644, publicRoots()),
		folder("tmp", 0o1777),
		folder("usr", 0o755), folder("usr/local", 0o755), folder(binDir, 0o755),
		file(path.Join(binDir, command), 0o755, program),
	}
	for _, link := range links {
		if path.Dir(path.Join(binDir, link)) != binDir {
			return nil, fmt.Errorf("link %q is not a file name", link)
		}
		entries = append(entries, symlink(path.Join(binDir, link), command))
	}
	var content bytes.Buffer
	if err := writeTar(&content, entries); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content.Bytes())), nil
	}, tarball.WithCompressedCaching)
}

// publicRoots returns Mozilla's roots, for an API server or etcd with a publicly issued certificate.
// PEM cannot say that a root is trusted only in part, so such roots are left out.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
