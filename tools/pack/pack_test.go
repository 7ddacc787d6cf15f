package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func pack(args ...string) error {
	cmd := newCommand()
	cmd.SetArgs(args)
	return cmd.Execute()
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

// writeProgram writes the headers of an executable, which is quicker than compiling one.
func writeProgram(t *testing.T, path string, machine elf.Machine, segment elf.ProgType) {
	t.Helper()
	var program bytes.Buffer
	check(t, binary.Write(&program, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Ehsize: 64, Phoff: 64, Phentsize: 56, Phnum: 1,
	}, elf.Prog64{Type: uint32(segment)}}))
	check(t, os.WriteFile(path, program.Bytes(), 0o700))
}

// enterInputs moves to a new folder that holds a program named app and a LICENSE.
func enterInputs(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	writeProgram(t, "app", elf.EM_X86_64, elf.PT_LOAD)
	check(t, os.WriteFile("LICENSE", []byte("terms"), 0o600))
}

// untar returns a line for each member, and the contents by name.
func untar(t *testing.T, compressed io.Reader) (listing []string, contents map[string]string) {
	t.Helper()
	plain, err := gzip.NewReader(compressed)
	check(t, err)
	contents = map[string]string{}
	for archive := tar.NewReader(plain); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return listing, contents
		}
		check(t, err)
		content, err := io.ReadAll(archive)
		check(t, err)
		contents[h.Name] = string(content)
		listing = append(listing, strings.TrimSpace(fmt.Sprintf("%o %s %s", h.Mode, h.Name, h.Linkname)))
		if h.Uid != 0 || h.Gid != 0 || !h.ModTime.Equal(epoch) {
			t.Errorf("%s has the owner %d:%d and the date %v", h.Name, h.Uid, h.Gid, h.ModTime)
		}
	}
}

func TestImage(t *testing.T) {
	for _, c := range []struct {
		name, arch string
		machine    elf.Machine
	}{
		{"app:v1.2.0-3-gabc-dirty", "amd64", elf.EM_X86_64},
		{"localhost:5000/team/smoke:1", "arm64", elf.EM_AARCH64},
	} {
		t.Run(c.arch, func(t *testing.T) {
			enterInputs(t)
			writeProgram(t, "app", c.machine, elf.PT_LOAD)
			check(t, pack("image", "--link", "alias", "new/image.tar", c.name, "./app"))

			manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open("new/image.tar") })
			check(t, err)
			expect(t, "tags", manifest[0].RepoTags, []string{c.name})
			image, err := tarball.ImageFromPath("new/image.tar", nil)
			check(t, err)
			check(t, validate.Image(image))
			config, err := image.ConfigFile()
			check(t, err)
			expect(t, "platform", config.Platform().String(), "linux/"+c.arch)
			expect(t, "config", config.Config, v1.Config{
				Entrypoint: []string{"/usr/local/bin/app"}, Env: []string{"PATH=/usr/local/bin"}, User: "65532:65532", WorkingDir: "/",
			})

			layers, err := image.Layers()
			check(t, err)
			expect(t, "layers", len(layers), 1)
			layer, err := layers[0].Compressed()
			check(t, err)
			defer layer.Close()
			listing, contents := untar(t, layer)
			expect(t, "files", listing, []string{
				"755 etc/", "755 etc/ssl/", "755 etc/ssl/certs/", "644 etc/ssl/certs/ca-certificates.crt", "1777 tmp/",
				"755 usr/", "755 usr/local/", "755 usr/local/bin/", "755 usr/local/bin/app", "777 usr/local/bin/alias app",
			})
			expect(t, "binary", contents["usr/local/bin/app"], read(t, "app"))
			if !x509.NewCertPool().AppendCertsFromPEM([]byte(contents[rootsFile])) {
				t.Error("the image has no root certificate")
			}
		})
	}
}

func TestArchive(t *testing.T) {
	enterInputs(t)
	check(t, pack("archive", "dist/app-v1.tar.gz", "./app", "LICENSE"))
	listing, contents := untar(t, strings.NewReader(read(t, "dist/app-v1.tar.gz")))
	expect(t, "files", listing, []string{"755 app-v1/", "755 app-v1/app", "644 app-v1/LICENSE"})
	expect(t, "contents", contents, map[string]string{"app-v1/": "", "app-v1/app": read(t, "app"), "app-v1/LICENSE": "terms"})
}

func TestChecksumsVerifyWithSha256sum(t *testing.T) {
	enterInputs(t)
	license, err := filepath.Abs("LICENSE")
	check(t, err)
	check(t, pack("checksums", "SUMS", license, "./app"))
	out, err := exec.Command("sha256sum", "-c", "SUMS").CombinedOutput()
	check(t, err)
	expect(t, "verdicts", string(out), "app: OK\nLICENSE: OK\n")
}

func TestOutputDependsOnlyOnContent(t *testing.T) {
	for _, args := range [][]string{{"image", "out.tar", "app:1", "app"}, {"archive", "out.tar.gz", "app", "LICENSE"}} {
		enterInputs(t)
		check(t, pack(args...))
		first := read(t, args[1])

		enterInputs(t)
		check(t, os.Chmod("app", 0o775))
		check(t, os.Chtimes("app", time.Unix(1, 0), time.Unix(1, 0)))
		check(t, pack(args...))
		if read(t, args[1]) != first {
			t.Errorf("the second %s differs from the first", args[0])
		}
	}
}

func TestBadInputKeepsTheLastOutput(t *testing.T) {
	enterInputs(t)
	writeProgram(t, "dynamic", elf.EM_X86_64, elf.PT_INTERP)
	writeProgram(t, "riscv", elf.EM_RISCV, elf.PT_LOAD)
	for line, want := range map[string]string{
		"image out app:1 dynamic":           "CGO_ENABLED=0",
		"image out app:1 LICENSE":           "GOOS=linux",
		"image out app:1 riscv":             "EM_RISCV",
		"image out app:1 absent":            "absent: no such file",
		"image out app app":                 "no tag",
		"image out App:1 app":               "lowercase",
		"image out app:v1+build app":        "invalid reference",
		"image out app:-1 app":              "invalid reference",
		"image out app:1 app --link app":    "two files would be named usr/local/bin/app",
		"image out app:1 app --link ../sh":  "not a file name",
		"archive out app":                   "NAME.tar.gz",
		"archive out.tar.gz app absent":     "absent: no such file",
		"archive out.tar.gz app ./app":      "two files would be named out/app",
		"checksums out LICENSE app missing": "missing: no such file",
	} {
		args := strings.Fields(line)
		check(t, os.WriteFile(args[1], []byte("good"), 0o600))
		if err := pack(args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pack %s: got %v, want an error with %q", line, err, want)
		}
		expect(t, "output after pack "+line, read(t, args[1]), "good")
	}
	drafts, err := filepath.Glob(".pack-*")
	check(t, err)
	expect(t, "drafts left behind", drafts, nil)
}
