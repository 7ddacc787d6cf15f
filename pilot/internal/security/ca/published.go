package ca

import (
	"bytes"
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// writerAnnotation holds the namespace of the control plane that wrote the root.
	writerAnnotation = "pilotd.io/control-plane"
	// fieldManager is the API server's name for pilotd, from its user agent.
	fieldManager = "pilotd"
)

// RootsIn returns those of a RootConfigMap.
func RootsIn(configMap *corev1.ConfigMap) RootSet { return publishedIn(configMap).roots }

// published is what a namespace's ConfigMap holds. The zero value is an absent or empty one.
type published struct {
	roots RootSet
	// writer is the namespace of the pilotd that wrote the roots, and foreign means that no pilotd did.
	writer  string
	foreign bool
}

func publishedIn(configMap *corev1.ConfigMap) published {
	text := strings.TrimSpace(cmp.Or(configMap.Data[istioLayout.roots], string(configMap.BinaryData[istioLayout.roots])))
	roots, writer := RootSetOf([]byte(text)), configMap.Annotations[writerAnnotation]
	if text != "" && writer == "" || len(roots) > 0 && takenOver(configMap) {
		return published{roots: roots, foreign: true}
	}
	return published{roots: roots, writer: writer}
}

// takenOver reports whether the root was last set by another writer, who kept pilotd's annotation, as istiod does.
// One who set the annotation too has only restored a copy.
func takenOver(configMap *corev1.ConfigMap) (taken bool) {
	for _, entry := range configMap.ManagedFields {
		sets := func(key string) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+key+`"`))
		}
		if sets(istioLayout.roots) {
			if entry.Manager == fieldManager || sets(writerAnnotation) {
				return false
			}
			taken = true
		}
	}
	return taken
}
