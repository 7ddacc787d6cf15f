package status

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

const (
	// maxListed bounds the findings of one object that get an event, or a line in its condition.
	maxListed = 10
	// maxMessage is the API server's limit for an event.
	maxMessage = 1024
)

// announcement is a finding of one life of an object.
type announcement struct {
	model.Finding
	uid string
}

// urgentFirst returns the findings that are listed.
func urgentFirst(findings []model.Finding) (listed []model.Finding) {
	for _, urgent := range [...]bool{true, false} {
		for _, finding := range findings {
			if finding.NeedsAction() == urgent && len(listed) < maxListed {
				listed = append(listed, finding)
			}
		}
	}
	return listed
}

// describe leaves out the object, beside which the text stands.
func describe(finding model.Finding) string {
	finding.Object = model.ObjectRef{}
	text := finding.String()
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
}

// announce creates an event for each finding that is new.
func (w *writer) announce(ctx context.Context, subjects map[model.ObjectID]subject) (first error) {
	current := map[announcement]bool{}
	for id, s := range subjects {
		for _, finding := range urgentFirst(s.findings) {
			key := announcement{Finding: finding}
			if s.stored != nil {
				key.uid = s.stored.UID
			}
			if current[key] = true; w.announced[key] || stopsPass(first) {
				continue
			}
			err := w.createEvent(ctx, id, s, finding)
			w.announced[key], first = err == nil, cmp.Or(first, err)
		}
	}
	maps.DeleteFunc(w.announced, func(key announcement, _ bool) bool { return !current[key] })
	return first
}

// stopsPass reports whether other writes would fail too.
func stopsPass(err error) bool { return kubeclient.IsOutage(err) || kubeclient.IsForbidden(err) }

func (w *writer) createEvent(ctx context.Context, id model.ObjectID, s subject, finding model.Finding) error {
	if err := w.writes.Wait(ctx); err != nil {
		return err
	}
	object, err := w.reference(ctx, id, s)
	if err == nil {
		message, now := describe(finding), metav1.Now()
		// The next leader comes to the same name, and so repeats nothing.
		digest := sha256.Sum256([]byte(string(object.UID) + w.Revision + message))
		event := &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("pilotd.%x", digest[:12])}, InvolvedObject: object,
			Type: corev1.EventTypeNormal, Reason: string(finding.Code), Message: message, Source: corev1.EventSource{Component: "pilotd"},
			FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}
		if finding.NeedsAction() {
			event.Type = corev1.EventTypeWarning
		}
		err = w.Client.Create(ctx, kubeclient.Resource{Version: "v1", Plural: "events", Namespace: id.Namespace}, event)
	}
	if kubeclient.IsConflict(err) || kubeclient.IsNotFound(err) || kubeclient.IsNamespaceEnding(err) {
		return nil
	}
	return err
}

// reference has the object's UID, without which kubectl describe does not find an event.
func (w *writer) reference(ctx context.Context, id model.ObjectID, s subject) (corev1.ObjectReference, error) {
	object := corev1.ObjectReference{APIVersion: "v1", Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}
	if s.stored != nil {
		object.APIVersion, object.UID = s.stored.Kind.Group+"/"+s.stored.Version, types.UID(s.stored.UID)
		if id.Kind == gatewayapi.GatewayKind { // pilotd's own name tells it from Istio's.
			object.Kind = "Gateway"
		}
		return object, nil
	}
	var service corev1.Service
	err := w.Client.Get(ctx, kubeclient.Resource{Version: "v1", Plural: "services", Namespace: id.Namespace}, id.Name, &service)
	object.UID = service.UID
	return object, err
}
