package config

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

const meshConfigKind, meshNetworksKind = "MeshConfig", "MeshNetworks"

// WatchMeshConfig loads a MeshConfig file into store, and then follows it in the
// background until ctx ends. At the start there is no good version to fall back
// on, and the defaults might open what the file closes, so a fault is an error.
func WatchMeshConfig(ctx context.Context, path string, store *Store, findings *model.Findings, log *slog.Logger) error {
	return watchSettings(ctx, path, meshConfigKind, ParseMeshConfig, store, findings, log)
}

// WatchMeshNetworks is WatchMeshConfig for a file with Istio's MeshNetworks.
func WatchMeshNetworks(ctx context.Context, path string, store *Store, findings *model.Findings, log *slog.Logger) error {
	return watchSettings(ctx, path, meshNetworksKind, parseMeshNetworks, store, findings, log)
}

func watchSettings(ctx context.Context, path, kind string, parse parser, store *Store, findings *model.Findings, log *slog.Logger) error {
	w := &dirWatcher{
		dir: filepath.Dir(path), owner: "config/" + kind, findings: findings, log: log,
		folder: newFolder(store, sourceID{store.localCluster, kind}, parse),
		list:   func(watch func(string)) (*listing, error) { return listFile(path, watch) },
	}
	return w.start(ctx, func() error {
		if err := w.listing.unknown[path]; err != nil {
			return fmt.Errorf("%s: %w", path, reason(err))
		}
		file := w.folder.files[path]
		if !file.parsed && file.stale {
			return fmt.Errorf("%s: %w", path, errUnsettled)
		}
		problems := slices.Clone(file.findings)
		for _, result := range file.results {
			problems = append(problems, result.Findings...)
		}
		var faults []error
		for _, finding := range problems {
			finding.Effect = ""
			if finding.Severity == model.Error {
				faults = append(faults, errors.New(finding.String()))
			}
		}
		return errors.Join(faults...)
	})
}

// ParseMeshConfig is like ParseFile for a file that holds the fields of Istio's MeshConfig.
func ParseMeshConfig(path, cluster string, data []byte) File {
	return parseSettings(path, cluster, data, meshConfigKind, "mesh", &meshv1.MeshConfig{})
}

func parseMeshNetworks(path, cluster string, data []byte) File {
	return parseSettings(path, cluster, data, meshNetworksKind, "meshNetworks", &meshv1.MeshNetworks{})
}

// parseSettings reads a file that is one key of Istio's ConfigMap.
func parseSettings(path, cluster string, data []byte, kind, key string, spec proto.Message) File {
	var documents []*node
	for d := range documentsOf(path, data) {
		if d.fault != nil {
			var file File
			file.breakAt(model.ObjectRef{File: path, Line: d.fault.line}, d.fault.cause, guess{})
			file.Findings = file.findings(false)
			return file
		}
		documents = append(documents, d.root)
	}
	d := newDecoder(&Object{Ref: model.ObjectRef{Kind: kind, Cluster: cluster, File: path}, Spec: spec, lines: map[string]int{}})
	switch documents = slices.DeleteFunc(documents, func(n *node) bool { return n.typ == nullNode }); {
	case len(documents) > 1:
		d.Refuse("", "expected one document, found %d", len(documents))
	case len(documents) == 0:
		d.Warn("", "it has no fields", "the defaults are in force")
	case documents[0].get("kind").text != "" || documents[0].get("meshConfig").typ != nullNode:
		d.Refuse("", "expected %s's own fields at the top level, as under the key %q of Istio's ConfigMap", kind, key)
	default:
		d.message("", documents[0], spec.ProtoReflect())
		// Protobuf cannot tell an empty list from none, and this one turns metrics off.
		mesh, _ := spec.(*meshv1.MeshConfig)
		if defaults := mesh.GetDefaultProviders(); defaults != nil && defaults.Metrics == nil && documents[0].get("defaultProviders").get("metrics").typ == listNode {
			defaults.Metrics = []string{}
		}
	}
	if d.Errors == 0 {
		istio.Validate(&d.Report, spec)
	}
	return File{Results: []Result{d.result()}}
}
