package config

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// A cluster may have thousands of routes, each of which is read again only when something that it names changes. So a
// route is kept as JSON, with a control character for each phrase that most have. JSON has none of its own, and
// nothing outside this process sees the result.

// commonPhrases has room for 31. Where one starts with another, the longer must come first.
var commonPhrases = [...]string{
	`{"kind":"HTTPRoute","apiVersion":"gateway.networking.k8s.io/v1","metadata":{"name":"`,
	`","namespace":"`, `","uid":"`, `","resourceVersion":"`, `","generation":`, `,"creationTimestamp":"`,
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

// packRoute leaves any other object as it is.
func (o *Object) packRoute() {
	if spec, _, _ := gatewayapi.RouteParts(o.resource); spec == nil {
		return
	}
	if text, err := json.Marshal(o.resource); err == nil {
		o.packed, o.resource = strings.Clone(abbreviate.Replace(string(text))), nil
	}
}

// IsRoute reports whether the object is one of the Gateway API's routes.
func (o *Object) IsRoute() bool { return o.packed != "" }

// IsResource reports whether the object is not of one of Istio's kinds.
func (o *Object) IsResource() bool { return o.resource != nil || o.packed != "" }

// Resource returns nil unless the object IsResource. It decodes a route anew at each call.
func (o *Object) Resource() metav1.Object {
	if o.packed == "" {
		return o.resource
	}
	route := GatewayKind(o.Ref.Kind).newResource()
	if err := json.Unmarshal([]byte(spellOut.Replace(o.packed)), route); err != nil {
		panic(err) // packRoute has made the text from this type.
	}
	return route
}
