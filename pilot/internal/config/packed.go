package config

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// A cluster may have thousands of routes, each of which is read again only when something that it names changes. So a
// route is kept as JSON, with a control character for each phrase that most have. JSON has none of its own, and
// nothing outside this process sees the result.

// packedSeparator sets the version and the UID apart from the JSON, since events need those without the rest.
const packedSeparator = "\x1f"

// commonPhrases has room for 31. Where one starts with another, the longer must come first.
var commonPhrases = [...]string{
	`{"kind":"HTTPRoute","apiVersion":"gateway.networking.k8s.io/v1","metadata":{"name":"`,
	`","namespace":"`, `","resourceVersion":"`, `","generation":`, `,"creationTimestamp":"`,
	`},"spec":{"parentRefs":[`, `{"group":"gateway.networking.k8s.io","kind":"Gateway","name`, `","sectionName":"`, `","name":"`,
	`}],"hostnames":["`, `],"rules":[`, `{"matches":[{"path":{"type":"PathPrefix","value":"/`,
	`"}}],"backendRefs":[`, `{"group":"","kind":"Service","name":"`, `","port":`, `,"weight":`,
	`}]}]},"status":{"parents":[{"parentRef":`, `"},"controllerName":"` + gatewayapi.ControllerName + `","conditions":[`,
	`{"type":"Accepted","status":"True","observedGeneration":`, `,"lastTransitionTime":"`,
	`","reason":"Accepted","message":""},{"type":"ResolvedRefs","status":"True","observedGeneration":`,
	`","reason":"ResolvedRefs","message":""}]}`,
}

var abbreviate, spellOut = func() (_, _ *strings.Replacer) {
	var short, long []string
	for i, phrase := range commonPhrases {
		code := string(rune(i))
		short, long = append(short, phrase, code), append(long, code, phrase)
	}
	return strings.NewReplacer(short...), strings.NewReplacer(long...)
}()

// packRoute leaves any other object as it is, and a route that would not come back.
func (o *Object) packRoute() {
	route := o.resource
	if _, _, status := gatewayapi.RouteParts(route); status == nil || hasOddTime(route, status) {
		return
	}
	uid := route.GetUID()
	route.SetUID("")
	text, err := json.Marshal(route)
	route.SetUID(uid)
	if err == nil {
		o.packed, o.resource = abbreviate.Replace(string(text))+packedSeparator+versionOf(route)+packedSeparator+string(uid), nil
	}
}

// hasOddTime finds one that is read with its offset, but is written in UTC with a year that cannot be read. No other field has an encoding of its own.
func hasOddTime(route metav1.Object, status *gatewayv1.RouteStatus) bool {
	times := []metav1.Time{route.GetCreationTimestamp(), ptr.Deref(route.GetDeletionTimestamp(), metav1.Time{})}
	for _, parent := range status.Parents {
		for _, condition := range parent.Conditions {
			times = append(times, condition.LastTransitionTime)
		}
	}
	return slices.ContainsFunc(times, func(t metav1.Time) bool { return t.UTC().Year() < 0 || t.UTC().Year() > 9999 })
}

func (o *Object) packedParts() (text, version, uid string) {
	text, rest, _ := strings.Cut(o.packed, packedSeparator)
	version, uid, _ = strings.Cut(rest, packedSeparator)
	return text, version, uid
}

// IsPacked reports whether the object is a route that Resource decodes anew at each call.
func (o *Object) IsPacked() bool { return o.packed != "" }

// IsResource reports whether the object is not of one of Istio's kinds.
func (o *Object) IsResource() bool { return o.resource != nil || o.IsPacked() }

// Resource returns nil unless the object IsResource.
func (o *Object) Resource() metav1.Object {
	if !o.IsPacked() {
		return o.resource
	}
	text, _, uid := o.packedParts()
	route := GatewayKind(o.Ref.Kind).newResource()
	if err := json.Unmarshal([]byte(spellOut.Replace(text)), route); err != nil {
		panic(err) // packRoute has made the text from this type.
	}
	route.SetUID(types.UID(uid))
	return route
}
