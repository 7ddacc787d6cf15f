package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// bug is a statement to put after an anchor in one of pilotd's files.
type bug struct{ file, anchor, statement string }

var (
	// emptyingBug takes a cluster that cannot be read for one that is empty.
	emptyingBug = bug{"pilot/internal/kubeclient/watcher.go", "w.check.report(err)", "w.replace(nil)"}
	// openingBug takes a policy file that has never been read for one that is empty.
	openingBug = bug{"pilot/internal/config/unread.go", "seen := map[Key]bool{}", "parts = nil"}
)

func (b bug) addTo(source []byte) ([]byte, error) {
	if !bytes.Contains(source, []byte(b.anchor)) {
		return nil, fmt.Errorf("%s no longer has %q", b.file, b.anchor)
	}
	return bytes.Replace(source, []byte(b.anchor), []byte(b.anchor+"; "+b.statement), 1), nil
}

// plant makes later builds use an overlay, so the source itself is not touched.
func (b bug) plant() error {
	source, err := os.ReadFile(b.file)
	if err != nil {
		return fmt.Errorf("a bug can be planted only from the project's root: %w", err)
	}
	if source, err = b.addTo(source); err != nil {
		return err
	}
	dir := filepath.Join("out", "planted")
	patched, overlayFile := filepath.Join(dir, "source.go.txt"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {b.file: patched}})
	return errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(patched, source, 0o644), os.WriteFile(overlayFile, overlay, 0o644),
		os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+overlayFile))
}
