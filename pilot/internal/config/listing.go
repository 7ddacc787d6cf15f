package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// listing is one walk of the folder. A path is as the user knows it, and a
// real path has its symbolic links resolved.
type listing struct {
	files []listedFile
	// unknown holds the paths that could not be looked at, and why.
	unknown map[string]error
	// dirs holds the real paths of the folders that were found, and targets the paths of the files by their real paths.
	dirs    map[string]bool
	targets map[string]string
	// links holds the symbolic links in those folders, hidden ones too. It is nil if no folder was read.
	links map[string]bool

	root string
	// watch is called for a folder before it is read, so that no change falls in between.
	watch func(realDir string)
}

type listedFile struct {
	path, realPath string
	info           fs.FileInfo
}

func newListing(root string, watch func(realDir string)) *listing {
	return &listing{unknown: map[string]error{}, dirs: map[string]bool{}, targets: map[string]string{}, root: root, watch: watch}
}

// listFile lists one file of any name. If it is missing it is unknown, not removed.
func listFile(path string, watch func(realDir string)) (*listing, error) {
	root, err := realPath(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	l := newListing(root, watch)
	l.dirs[root] = true
	watch(root)
	if err := l.visitFile(path); err != nil {
		l.unknown[path] = err
	}
	return l, nil
}

func (l *listing) visitFile(path string) error {
	target, err := realPath(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	return l.add(listedFile{path, target, info})
}

func listFolder(dir string, watch func(realDir string)) (*listing, error) {
	root, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	l := newListing(root, watch)
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		return nil, errors.New("not a folder")
	}
	l.links = map[string]bool{}
	return l, l.walk(dir, root)
}

func (l *listing) walk(dir, realDir string) error {
	l.dirs[realDir] = true
	l.watch(realDir)
	entries, err := os.ReadDir(realDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			l.links[filepath.Join(realDir, entry.Name())] = true
		}
		// Hidden names cover editors' files, and the ..data folders of a ConfigMap
		// mount, whose files are reached through the visible links.
		if name := entry.Name(); !isHidden(name) && (!entry.Type().IsRegular() || isConfigName(name)) {
			path := filepath.Join(dir, name)
			if err := l.visit(path, filepath.Join(realDir, name), entry.Type()&fs.ModeSymlink != 0); err != nil {
				l.unknown[path] = err
			}
		}
	}
	return nil
}

func (l *listing) visit(path, target string, isLink bool) (err error) {
	if isLink {
		if target, err = filepath.EvalSymlinks(target); err != nil {
			return err
		}
	}
	info, err := os.Stat(target)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		if !l.dirs[target] && !isWithin(l.root, target) {
			return l.walk(path, target)
		}
	case isConfigName(path) && l.targets[target] == "":
		return l.add(listedFile{path, target, info})
	}
	return nil
}

func (l *listing) add(file listedFile) error {
	if !file.info.Mode().IsRegular() {
		return errNotRegular
	}
	l.watch(filepath.Dir(file.realPath)) // A link may lead out of the folder.
	l.targets[file.realPath] = file.path
	l.files = append(l.files, file)
	return nil
}

// hides reports whether path may exist although it was not listed.
func (l *listing) hides(path string) bool {
	for unknown := range l.unknown {
		if isWithin(path, unknown) {
			return true
		}
	}
	return false
}

// ignores reports whether nothing depends on a real path, as with the draft of a file.
func (l *listing) ignores(realPath string) bool {
	name := filepath.Base(realPath)
	if l.links == nil || len(l.unknown) > 0 || !l.dirs[filepath.Dir(realPath)] || l.dirs[realPath] || l.links[realPath] {
		return false
	}
	info, err := os.Lstat(realPath)
	return (isHidden(name) || !isConfigName(name)) && (err == nil && info.Mode().IsRegular() || errors.Is(err, fs.ErrNotExist) && !isHidden(name))
}

// isHidden also covers the folder that only root may read at the top of a volume.
func isHidden(name string) bool { return strings.ContainsAny(name[:1], ".#~") || name == "lost+found" }

// mayHoldConfig reports whether a path that cannot be looked at may be a config file or a folder.
func mayHoldConfig(path string) bool {
	return !slices.Contains([]string{".md", ".txt", ".bak", ".orig", ".log", ".lock", ".pid", ".sock", ".swp", ".tmp"}, strings.ToLower(filepath.Ext(path)))
}

func isConfigName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func isWithin(path, dir string) bool {
	const separator = string(filepath.Separator)
	return strings.HasPrefix(path+separator, strings.TrimSuffix(dir, separator)+separator)
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// reason leaves out the path, which a finding gives already.
func reason(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
