package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// usualRoute is as an API server stores one, once pilotd has accepted it.
const usualRoute = `{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute",
	"metadata": {"name": "web", "namespace": "shop", "uid": "3f0c9c1e-5a57-4d5b-9d0e-7a4c1b2e8f60", "resourceVersion": "7", "generation": 1, "creationTimestamp": "2026-01-02T03:04:05Z"},
	"spec": {"parentRefs": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"}], "hostnames": ["web.test"],
		"rules": [{"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": [{"group": "", "kind": "Service", "name": "web", "port": 80, "weight": 1}]}]},
	"status": {"parents": [{"parentRef": {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"}, "controllerName": "pilotd.io/gateway-controller", "conditions": [
		{"type": "Accepted", "status": "True", "observedGeneration": 1, "lastTransitionTime": "2026-01-02T03:04:06Z", "reason": "Accepted", "message": ""},
		{"type": "ResolvedRefs", "status": "True", "observedGeneration": 1, "lastTransitionTime": "2026-01-02T03:04:06Z", "reason": "ResolvedRefs", "message": ""}]}]}}`

var httpRoutes = GatewayKind(gatewayapi.HTTPRouteKind)

func decodeRoute(text string) *Object {
	return httpRoutes.Decode([]byte(text), model.ObjectRef{Namespace: "shop", Name: "web", Cluster: "local"}).Object
}

func TestAPackedRouteComesBackWhateverItsTextIs(t *testing.T) {
	texts := rapid.Map(rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(commonPhrases[:]), rapid.StringOf(rapid.RuneFrom([]rune("\x00\x01\x16\n\\\"é"))))),
		func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		var want gatewayv1.HTTPRoute
		if err := json.Unmarshal([]byte(usualRoute), &want); err != nil {
			t.Fatal(err)
		}
		want.Annotations = map[string]string{texts.Draw(t, "key"): texts.Draw(t, "value")}
		want.Spec.Rules[0].Matches[0].Path.Value = new(texts.Draw(t, "path"))
		written, _ := json.Marshal(want)
		if got := decodeRoute(string(written)).Resource(); !reflect.DeepEqual(got, &want) {
			t.Fatalf("got %+v, want %+v", got, &want)
		}
	})
}

func TestARouteThatWouldNotComeBackStaysWhole(t *testing.T) {
	for _, stamp := range []string{"2026-01-02T03:04:05Z", "2026-01-02T03:04:06Z"} {
		for _, odd := range []string{"9999-12-31T23:59:59-01:00", "0000-01-01T00:00:00+01:00"} {
			object := decodeRoute(strings.Replace(usualRoute, stamp, odd, 1))
			if route := object.Resource().(*gatewayv1.HTTPRoute); object.IsPacked() || len(route.Spec.Rules) != 1 || object.storedResource().UID != string(route.UID) || route.UID == "" {
				t.Errorf("with the time %s, it is %+v", odd, route)
			}
		}
	}
}

// A new version of the API could bring another field that hasOddTime must look at.
func TestOnlyKnownFieldsOfRoutesEncodeThemselves(t *testing.T) {
	found := map[string]bool{}
	var walk func(typ reflect.Type)
	walk = func(typ reflect.Type) {
		for field := range typ.Fields() {
			inner := field.Type
			for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, inner.Kind()) {
				inner = inner.Elem()
			}
			switch pointer := reflect.PointerTo(inner); {
			case field.Name == "ManagedFields": // They are dropped.
			case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
				found[typ.Name()+"."+field.Name] = true
			case inner.Kind() == reflect.Struct:
				walk(inner)
			}
		}
	}
	for _, kind := range gatewayKinds {
		if spec, _, _ := gatewayapi.RouteParts(kind.newResource()); spec != nil {
			walk(reflect.TypeOf(kind.newResource()).Elem())
		}
	}
	want := []string{"Condition.LastTransitionTime", "ObjectMeta.CreationTimestamp", "ObjectMeta.DeletionTimestamp"}
	if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// It fails if a new version of the API's types puts fields in another order.
func TestTheUsualRoutePacksSmall(t *testing.T) {
	if packed := decodeRoute(usualRoute).packed; len(packed) > 176 || len(commonPhrases) > int(packedSeparator[0]) {
		t.Errorf("with %d phrases, it takes %d bytes: %q", len(commonPhrases), len(packed), packed)
	}
}

func TestOnlyStatusLeavesATranslationAlone(t *testing.T) {
	for old, next := range map[string]struct {
		text string
		same bool
	}{
		`"resourceVersion": "7"`: {`"resourceVersion": "8"`, true},
		`"reason": "Accepted"`:   {`"reason": "Other"`, true},
		`"generation": 1`:        {`"generation": 2`, false},
		`"uid": "3`:              {`"uid": "4`, false},
		`"namespace": "shop"`:    {`"namespace": "shop", "labels": {"a": "b"}`, false},
		`"metadata": {`:          {`"metadata": {"annotations": {"a": "b"}, `, false},
	} {
		if got := decodeRoute(usualRoute).DiffersOnlyInStatus(decodeRoute(strings.Replace(usualRoute, old, next.text, 1))); got != next.same {
			t.Errorf("with %s: %t, want %t", next.text, got, next.same)
		}
	}
}

func TestARouteWithNothingToReportIsAClaimLikeAnyOther(t *testing.T) {
	store, key := NewStore(model.NewFindings(slog.New(slog.DiscardHandler)), "local"), kubeclient.Key{Namespace: "shop", Name: "web"}
	put := func(text string) {
		store.apply(httpRoutes.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Objects: map[kubeclient.Key][]byte{key: []byte(text)}}))
	}
	expect := func(when string, objects int, finding string) {
		t.Helper()
		findings := store.findings.List()
		if got := store.Objects(); len(got) != objects || (len(findings) == 0) != (finding == "") || !strings.Contains(fmt.Sprint(findings), finding) {
			t.Fatalf("%s: %d objects and the findings %v; want %d and %q", when, len(got), findings, objects, finding)
		}
		id := model.ObjectID{Kind: httpRoutes.Name, Namespace: "shop", Name: "web"}
		if stored := store.Stored(slices.Values([]model.ObjectID{id}), "")[id]; objects > 0 && (stored == nil || stored.Version != "v1" || stored.UID[0] != '3') {
			t.Fatalf("%s: an event would be written about %+v", when, stored)
		}
	}
	put(usualRoute)
	expect("at first", 1, "")
	put(strings.Replace(usualRoute, `"port": 80`, `"port": "80"`, 1))
	expect("after an unreadable version", 1, "cannot unmarshal")
	put(usualRoute)

	inFile := decodeRoute(usualRoute)
	inFile.Ref.File = "routes.yaml"
	store.apply(update{results: map[Key][]*Result{inFile.Key(): {{Ref: inFile.Ref, Object: inFile}}}})
	expect("beside a file's", 1, "also defined at routes.yaml")
	store.apply(update{complete: true})
	expect("without the file's", 1, "")

	store.apply(httpRoutes.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Deleted: []kubeclient.Key{key}}))
	expect("once deleted", 0, "")
	put(usualRoute)
	put(strings.Replace(usualRoute, `"metadata": {`, `"metadata": {"labels": {"istio.io/rev": "other"}, `, 1))
	expect("once it is another revision's", 0, "")
	put(usualRoute)
	store.apply(httpRoutes.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Complete: true}))
	expect("once unlisted", 0, "")
}
