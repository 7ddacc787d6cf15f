package model

import (
	"strconv"
	"strings"
	"testing"
	"unsafe"
)

func TestReplicasShareTheirLabels(t *testing.T) {
	memoryOf := func(value string) *byte { return unsafe.StringData(NewLabels(map[string]string{"app": value}).pairs) } //nolint:gosec // It is only compared.
	if first, second := memoryOf("web"), memoryOf("web"); first != second {
		t.Error("two replicas each have a copy")
	}
	huge := strings.Repeat("x", longestRecent)
	if first, second := memoryOf(huge), memoryOf(huge); first == second {
		t.Error("a huge set is kept alive")
	}
}

func TestLabelsStayEqualOnceTheyAreNoLongerRecent(t *testing.T) {
	var sets []Labels
	for i := range 4 * len(recentLabels) {
		sets = append(sets, NewLabels(map[string]string{"app": strconv.Itoa(i)}))
	}
	for i, set := range sets {
		if again := NewLabels(map[string]string{"app": strconv.Itoa(i)}); again != set || again.Get("app") != strconv.Itoa(i) {
			t.Fatalf("app=%d is %v, and was %v", i, again, set)
		}
	}
}
