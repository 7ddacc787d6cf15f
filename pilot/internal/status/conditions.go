package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// conditionOf returns the zero value for an object without findings, which then has no condition.
func conditionOf(s subject) config.Condition {
	listed := urgentFirst(s.findings)
	if len(listed) == 0 {
		return config.Condition{}
	}
	condition := config.Condition{Status: string(metav1.ConditionTrue), Reason: string(listed[0].Code), ObservedGeneration: s.stored.Generation}
	if listed[0].NeedsAction() {
		condition.Status = string(metav1.ConditionFalse)
	}
	var lines []string
	for _, finding := range listed {
		lines = append(lines, describe(finding)+" ["+string(finding.Code)+"]")
	}
	if more := len(s.findings) - len(listed); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which pilotd status lists", more))
	}
	condition.Message = strings.Join(lines, "\n")
	return condition
}

// takesBack reports whether a write could drop a finding that still holds, for all that a replica knows which has not audited everything.
// It cannot if the object has been edited since, or had passed and now fails.
func takesBack(written, wanted config.Condition, generation int64) bool {
	worsens := written.Status == string(metav1.ConditionTrue) && wanted.Status == string(metav1.ConditionFalse)
	return written != config.Condition{} && written.ObservedGeneration == generation && !worsens
}

func (w *writer) updateConditions(ctx context.Context, subjects map[model.ObjectID]subject, audited bool) (settled bool, first error) {
	maps.DeleteFunc(w.rewrites, func(_ model.ObjectID, last rewrite) bool { return time.Since(last.at) > 2*maxRewritePause })
	settled = true
	for id, s := range subjects {
		if s.stored == nil || !s.stored.Kind.HasIstioStatus() {
			continue
		}
		written, wanted := s.stored.Conditions[w.conditionType], conditionOf(s)
		if wanted == written {
			continue
		}
		settled = false // The watch tells when it is.
		if !audited && takesBack(written, wanted, s.stored.Generation) {
			continue
		}
		if beside, err := w.istiod.current(time.Now(), func() (bool, error) { return w.sharedWithIstiod(ctx) }); beside || err != nil {
			return false, err
		}
		last := w.rewrites[id]
		if last.condition != wanted {
			last = rewrite{condition: wanted}
		}
		if time.Since(last.at) < last.pause {
			continue
		}
		w.rewrites[id] = rewrite{wanted, time.Now(), min(max(2*last.pause, 2*passInterval), maxRewritePause)}
		if first = cmp.Or(first, w.writeCondition(ctx, id, s.stored, wanted)); stopsPass(first) {
			break
		}
	}
	return settled, first
}

// istioObject keeps all that it is given, apart from pilotd's own condition.
type istioObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage            `json:"spec,omitempty"`
	Status            map[string]json.RawMessage `json:"status"`
}

type istioCondition struct {
	Type               string      `json:"type"`
	Status             string      `json:"status"`
	Reason             string      `json:"reason"`
	Message            string      `json:"message"`
	ObservedGeneration int64       `json:"observedGeneration"`
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
}

// writeCondition leaves an object that has changed since, as its watch is about to bring it again.
func (w *writer) writeCondition(ctx context.Context, id model.ObjectID, stored *config.Stored, wanted config.Condition) error {
	resource := kubeclient.Resource{Group: stored.Kind.Group, Version: stored.Version, Plural: stored.Kind.Plural, Namespace: id.Namespace}
	var object istioObject
	err := w.writes.Wait(ctx)
	if err == nil {
		err = w.Client.Get(ctx, resource, id.Name+"/status", &object)
	}
	if err == nil && object.Generation == stored.Generation && string(object.UID) == stored.UID {
		if err = object.setCondition(w.conditionType, wanted); err == nil {
			err = w.Client.ReplaceStatus(ctx, resource, &object)
		}
	}
	if kubeclient.IsConflict(err) || kubeclient.IsNotFound(err) {
		return nil
	}
	return err
}

func (o *istioObject) setCondition(typ string, wanted config.Condition) error {
	var conditions []json.RawMessage
	if stored := o.Status["conditions"]; stored != nil {
		if err := json.Unmarshal(stored, &conditions); err != nil {
			return err
		}
	}
	next := istioCondition{typ, wanted.Status, wanted.Reason, wanted.Message, wanted.ObservedGeneration, metav1.Now()}
	conditions = slices.DeleteFunc(conditions, func(raw json.RawMessage) bool {
		var old istioCondition
		_ = json.Unmarshal(raw, &old) // It reads the type, whatever else does not fit.
		if old.Type == typ && old.Status == next.Status && !old.LastTransitionTime.IsZero() {
			next.LastTransitionTime = old.LastTransitionTime
		}
		return old.Type == typ
	})
	if wanted != (config.Condition{}) {
		encoded, err := json.Marshal(next)
		if err != nil {
			return err
		}
		conditions = append(conditions, encoded)
	}
	if o.Status == nil {
		o.Status = map[string]json.RawMessage{}
	}
	var err error
	if o.Status["conditions"], err = json.Marshal(conditions); len(conditions) == 0 {
		delete(o.Status, "conditions")
	}
	return err
}
