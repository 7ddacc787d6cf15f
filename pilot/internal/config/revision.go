package config

import (
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// DefaultRevision is that of a control plane that is given none.
const DefaultRevision = "default"

const revisionLabel = "istio.io/rev"

// ownRevision is how a namespace asks for the default pilotd while istiod is the default, so objects may have it too.
const ownRevision = "pilotd"

// revisionOf takes a label that is no valid value for none, so that the object is refused and not passed over.
func revisionOf(root *node) *string {
	if root == nil {
		return nil
	}
	if label := root.get("metadata").get("labels").get(revisionLabel); label.typ == textNode && istio.IsLabelValue(label.text) {
		return new(label.text)
	}
	return nil
}

// InRevision reports whether a control plane is to act on the object. One without the label is for all of them.
func (r *Result) InRevision(revision string) bool {
	return r.revision == nil || IsForRevision(*r.revision, revision)
}

// IsForRevision reports whether a control plane answers to a value of the label.
func IsForRevision(label, revision string) bool {
	return label == revision || label == ownRevision && revision == DefaultRevision
}

// byRevision leaves out a cluster's objects of other revisions, unless they are policies: doing without those opens servers.
func byRevision(all []*Result, revision string) (own, others []*Result) {
	for _, result := range all {
		if result.InRevision(revision) {
			own = append(own, result)
		} else if result.Ref.File != "" || slices.Contains(policyKinds, FindKind(result.Ref.Kind)) {
			others = append(others, result)
		}
	}
	return own, others
}

func (r *Result) revisionFinding(revision string) model.Finding {
	return model.Finding{
		Severity: model.Warning, Object: r.Ref, Field: model.ChildPath("metadata.labels", revisionLabel),
		Cause: fmt.Sprintf("it is for revision %.63q, and --revision is %q", *r.revision, revision), Effect: "the object is ignored",
	}
}
