package kube

import (
	"fmt"
	"net/http"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	sessionCookieLabel = "istio.io/persistent-session"
	sessionHeaderLabel = "istio.io/persistent-session-header"
)

// sessionChoice is what a Service's labels ask of session affinity.
type sessionChoice struct {
	cookie, header string
}

// value returns the cookie's name, or "" if there is no valid one.
func (c sessionChoice) value() string {
	if (&http.Cookie{Name: c.cookie}).Valid() != nil { //nolint:gosec // It is never sent.
		return ""
	}
	return c.cookie
}

func (c sessionChoice) findings() []model.Finding {
	var findings []model.Finding
	ignore := func(label, cause string) {
		findings = append(findings, model.Finding{
			Severity: model.Warning, Field: fmt.Sprintf("metadata.labels[%q]", label), Cause: cause, Effect: "the label is ignored",
		})
	}
	if c.cookie != c.value() {
		ignore(sessionCookieLabel, fmt.Sprintf("%.60q is not a cookie name", c.cookie))
	}
	if c.header != "" {
		ignore(sessionHeaderLabel, "gRPC keeps a session only by cookie (for affinity by header, use a DestinationRule's consistentHash)")
	}
	return findings
}
