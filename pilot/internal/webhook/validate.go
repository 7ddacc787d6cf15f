package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// auditPatience keeps a rush of writes well within the API server's timeout.
const auditPatience = time.Second

type validator struct {
	cluster string
	audit   func(*config.Object) []model.Finding
	// auditing is a lock. An audit reads the whole mesh, so only one runs at a time.
	auditing       chan struct{}
	passed, failed prometheus.Counter
}

func (v *validator) review(ctx context.Context, request *admissionv1.AdmissionRequest) (outcome verdict) {
	kind := config.FindKind(request.Kind.Kind)
	if kind == nil || kind.Group != request.Kind.Group || request.Operation != admissionv1.Create && request.Operation != admissionv1.Update {
		return outcome
	}
	result := kind.Decode(request.Object.Raw, model.ObjectRef{Namespace: request.Namespace, Name: request.Name, Cluster: v.cluster})
	// What was stored while nothing validated it must still be able to lose a finalizer.
	if result.Object == nil && !sameSpec(request.OldObject.Raw, request.Object.Raw) {
		v.failed.Inc()
		return verdict{refusal: refusalOf(result.Findings)}
	}
	v.passed.Inc()
	findings := result.Findings
	if result.Object != nil {
		findings = append(findings, v.amongOthers(ctx, result.Object)...)
	}
	for _, finding := range model.SortFindings(findings) {
		finding.Object.Cluster = ""
		outcome.warnings = append(outcome.warnings, finding.String())
	}
	return outcome
}

// amongOthers never leads to a refusal: what an object lacks may be the next one to be applied.
func (v *validator) amongOthers(ctx context.Context, object *config.Object) []model.Finding {
	select {
	case v.auditing <- struct{}{}:
		defer func() { <-v.auditing }()
		return v.audit(object)
	case <-ctx.Done():
	case <-time.After(auditPatience):
	}
	return []model.Finding{object.Finding(model.Warning, "", "pilotd is too busy to compare it with other objects", "pilotd status will list any faults")}
}

func refusalOf(findings []model.Finding) error {
	var causes []string
	for _, finding := range findings {
		if finding.Severity == model.Error {
			causes = append(causes, model.Finding{Field: finding.Field, Cause: finding.Cause}.String())
		}
	}
	return errors.New(strings.Join(causes, "; "))
}

// sameSpec can compare bytes, since the API server encodes both objects alike.
func sameSpec(before, after []byte) bool {
	var a, b struct {
		Spec json.RawMessage `json:"spec"`
	}
	return json.Unmarshal(before, &a) == nil && json.Unmarshal(after, &b) == nil && bytes.Equal(a.Spec, b.Spec)
}
