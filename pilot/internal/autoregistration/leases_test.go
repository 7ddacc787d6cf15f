package autoregistration

import (
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

func TestOnlySiblingsAreWaitedForAndOnlyWhileVMsCouldReturn(t *testing.T) {
	const sibling = ownerPrefix + "a.mesh"
	c := &Controller{Options: Options{Namespace: "mesh"}, entries: map[kubeclient.Key]*entry{}, seen: map[string]time.Time{}}
	for _, owner := range []string{sibling, ownerPrefix + "b.other-mesh", "istiod-5d8f", ""} {
		c.entries[kubeclient.Key{Name: owner}] = &entry{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{ownerAnnotation: owner}}}
	}
	c.survey(true)
	if judged := slices.Collect(maps.Keys(c.seen)); !slices.Equal(judged, []string{sibling}) {
		t.Errorf("it judges %q, want only %s", judged, sibling)
	}
	c.seen[sibling] = time.Now().Add(-time.Hour)
	if c.survey(false); c.isLost(sibling) {
		t.Error("the time in which no VM could connect counts against the sibling")
	}
}
