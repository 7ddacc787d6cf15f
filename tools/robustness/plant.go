package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// The planted bug takes a source that cannot be read for one that is empty.
const (
	plantFile   = "pilot/internal/kubeclient/watcher.go"
	plantAnchor = "w.check.report(err)"
	plantedBug  = plantAnchor + "; w.replace(nil)"
)

func withBug(source []byte) ([]byte, error) {
	if !bytes.Contains(source, []byte(plantAnchor)) {
		return nil, fmt.Errorf("%s no longer has %q", plantFile, plantAnchor)
	}
	return bytes.Replace(source, []byte(plantAnchor), []byte(plantedBug), 1), nil
}

// plantBug makes later builds use an overlay, so the source itself is not touched.
func plantBug() error {
	source, err := os.ReadFile(plantFile)
	if err != nil {
		return fmt.Errorf("-plant must run in the project's root: %w", err)
	}
	if source, err = withBug(source); err != nil {
		return err
	}
	dir := filepath.Join("out", "planted")
	patched, overlayFile := filepath.Join(dir, "watcher.go.txt"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {plantFile: patched}})
	return errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(patched, source, 0o644), os.WriteFile(overlayFile, overlay, 0o644),
		os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+overlayFile))
}
