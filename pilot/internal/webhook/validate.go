package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

const (
	// reviewDeadline is well within the API server's timeout, which is 10 s by default.
	reviewDeadline = 2 * time.Second
	// maxOverdue bounds the work that goes on after its review has been answered.
	maxOverdue = 4
)

type validator struct {
	cluster string
	// revision is empty for the default one.
	revision             string
	audit                func(*config.Object) []model.Finding
	decoding, comparison stage
	passed, failed       prometheus.Counter
}

// review refuses only what Istio refuses too, since the object may be meant for an istiod beside pilotd.
func (v *validator) review(ctx context.Context, request *admissionv1.AdmissionRequest) verdict {
	kind := config.FindKind(request.Kind.Kind)
	if kind == nil || kind.Group != request.Kind.Group || request.Operation != admissionv1.Create && request.Operation != admissionv1.Update {
		return verdict{}
	}
	ctx, cancel := context.WithTimeout(ctx, reviewDeadline)
	defer cancel()
	ref := model.ObjectRef{Kind: kind.Name, Namespace: request.Namespace, Name: request.Name, Cluster: v.cluster}
	result, decoded := runStage(ctx, &v.decoding, func() config.Result { return check(kind, request.Object.Raw, ref) })
	switch {
	case !decoded:
		return v.admit([]model.Finding{tooBusy(ref, "check it")})
	case !result.InRevision(cmp.Or(v.revision, config.DefaultRevision)):
		return verdict{}
	// What was stored while nothing validated it must still be able to lose a finalizer.
	case result.Invalid && !sameSpec(request.OldObject.Raw, request.Object.Raw):
		v.failed.Inc()
		return verdict{refusal: refusalOf(result.Findings)}
	case result.Object == nil:
		for i, finding := range result.Findings {
			if finding.Severity == model.Error {
				result.Findings[i].Effect = "it is stored, but within pilotd " + finding.Effect
			}
		}
		return v.admit(result.Findings)
	}
	// This never leads to a refusal: what an object lacks may be the next one to be applied.
	amongOthers, compared := runStage(ctx, &v.comparison, func() []model.Finding { return v.audit(result.Object) })
	if !compared {
		amongOthers = []model.Finding{tooBusy(ref, "compare it with other objects")}
	}
	return v.admit(append(result.Findings, amongOthers...))
}

// check finds all that can be told of an object on its own.
func check(kind *config.Kind, data []byte, ref model.ObjectRef) config.Result {
	result := kind.Decode(data, ref)
	if result.Object != nil {
		result.Findings = append(result.Findings, gen.Findings(result.Object.IR)...)
	}
	return result
}

func (v *validator) admit(findings []model.Finding) (outcome verdict) {
	v.passed.Inc()
	for _, finding := range model.SortFindings(model.Unsilenced(findings)) {
		finding.Object.Cluster = ""
		outcome.warnings = append(outcome.warnings, finding.String())
	}
	return outcome
}

func tooBusy(ref model.ObjectRef, task string) model.Finding {
	return model.Finding{Severity: model.Warning, Object: ref, Cause: "pilotd is too busy to " + task, Effect: "pilotd status will list any faults"}
}

// stage is a part of every review that cannot be interrupted.
type stage struct {
	overdue atomic.Int32
}

// runStage gives up on work when ctx ends, and starts none while too much that was given up on is still running.
func runStage[T config.Result | []model.Finding](ctx context.Context, s *stage, work func() T) (outcome T, ok bool) {
	if ctx.Err() != nil || s.overdue.Load() >= maxOverdue {
		return outcome, false
	}
	done := make(chan T, 1)
	go func() {
		// net/http survives a handler's panic, and this goroutine must not do worse.
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("panic in a review", "cause", cause, "stack", string(debug.Stack()))
				close(done)
			}
		}()
		done <- work()
	}()
	select {
	case outcome, ok = <-done:
	case <-ctx.Done():
		s.overdue.Add(1)
		go func() {
			<-done
			s.overdue.Add(-1)
		}()
	}
	return outcome, ok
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
