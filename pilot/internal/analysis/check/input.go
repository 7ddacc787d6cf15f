package check

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const stdinName = "<stdin>"

// input is what the paths hold.
type input struct {
	files    []config.File
	findings []model.Finding
	// seen keeps a file that two paths lead to from clashing with itself.
	seen map[string]bool
}

type parser func(path, cluster string, data []byte) config.File

func readInput(options Options) *input {
	in := &input{seen: map[string]bool{}}
	// It goes first, since it may lie in one of the folders.
	if options.MeshConfig != "" {
		in.file(options.MeshConfig, config.ParseMeshConfig)
	}
	for _, path := range options.Paths {
		if path == "-" {
			in.read(stdinName, options.Stdin, config.ParseFile)
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			in.folder(path)
		} else {
			in.file(path, config.ParseFile)
		}
	}
	return in
}

func (in *input) folder(dir string) {
	paths, findings, err := config.ListFolder(dir)
	if err == nil && len(paths) == 0 {
		err = errors.New("the folder has no .yaml, .yml or .json file")
	}
	in.findings = append(in.findings, findings...)
	if err != nil {
		in.findings = append(in.findings, config.Unreadable(dir, err))
	}
	for _, path := range paths {
		in.file(path, config.ParseFile)
	}
}

func (in *input) file(path string, parse parser) {
	identity, _ := filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(identity); err == nil {
		identity = target
	}
	if in.seen[identity] {
		return
	}
	in.seen[identity] = true
	file, err := os.Open(path)
	if err != nil {
		in.findings = append(in.findings, config.Unreadable(path, err))
		return
	}
	defer func() { _ = file.Close() }()
	in.read(path, file, parse)
}

func (in *input) read(name string, from io.Reader, parse parser) {
	if data, err := config.ReadAll(from); err != nil {
		in.findings = append(in.findings, config.Unreadable(name, err))
	} else {
		in.files = append(in.files, parse(name, "", data))
		if len(data) == 0 && name != stdinName && len(in.files[len(in.files)-1].Results) == 0 {
			in.findings = append(in.findings, config.Empty(name))
		}
	}
}
