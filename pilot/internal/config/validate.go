package config

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

var (
	// Underscores are not in RFC 1123, but resolvers take them and container names have them.
	dnsLabel   = regexp.MustCompile(`^\w([-\w]{0,61}\w)?$`)
	namespace  = regexp.MustCompile(`^[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?$`)
	objectName = regexp.MustCompile(`^[-\w.:]+$`)
	labelKey   = regexp.MustCompile(`^([-\w./]+/)?[a-zA-Z0-9]([-\w.]*[a-zA-Z0-9])?$`)
	// Slashes let the locality labels be written as the locality field is.
	labelValue = regexp.MustCompile(`^([a-zA-Z0-9]([-\w./]*[a-zA-Z0-9])?)?$`)
)

const maxNameLength = 255

func isNamespace(name string) bool { return namespace.MatchString(name) }

// warnOfCapitals does not refuse, since a client outside Kubernetes may claim such a namespace.
func warnOfCapitals(r *report, path, name string) {
	if lower := strings.ToLower(name); lower != name {
		r.warn(path, "no Kubernetes namespace has capital letters", fmt.Sprintf("it is another namespace than %q", lower))
	}
}

func isObjectName(name string) bool {
	return len(name) <= maxNameLength && objectName.MatchString(name)
}

// isHostname refuses a last label of digits alone, which is a mistyped IP address.
func isHostname(name string) bool {
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	return len(name) <= maxNameLength && strings.Trim(labels[len(labels)-1], "0123456789") != "" &&
		!slices.ContainsFunc(labels, func(label string) bool { return !dnsLabel.MatchString(label) })
}

// isHostPattern accepts a DNS name, which may start with "*", or an IP address.
func isHostPattern(host string) bool {
	rest, wildcard := strings.CutPrefix(host, "*")
	return isHostname(host) || isIP(host) || wildcard && isHostname("x"+rest)
}

func validateHostPattern(r *report, path, host string) {
	if host == "" {
		r.refuse(path, "it is missing")
	} else if !isHostPattern(host) {
		r.refuseHost(path, host, "%.80q is not a DNS name")
	}
}

// refuseHost allows for Istio, which takes a last label of digits if it is the only one, is very long, or ends in a dot.
func (r *report) refuseHost(path, host, format string) {
	labels := strings.Split(host, ".")
	if _, err := strconv.Atoi(labels[len(labels)-1]); (err != nil || len(labels) == 1) && isHostPattern(strings.TrimSuffix(host, ".")+".x") ||
		len(host) > maxNameLength-len(".x") && len(host) <= maxNameLength {
		r.cannotServe(path, format, host)
	} else {
		r.refuse(path, format, host)
	}
}

// validateSelector allows for Istio, which refuses only wildcards and an empty name.
func validateSelector(r *report, path string, labels map[string]string) {
	for key, value := range labels {
		if key == "" || strings.Contains(key+value, "*") {
			validateLabels(r, path, labels)
			return
		}
	}
	r.beyondIstio(func() { validateLabels(r, path, labels) })
}

func validateLabels(r *report, path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !labelKey.MatchString(key) {
			r.refuse(model.ChildPath(path, key), "%.60q is not a label name", key)
		} else if !labelValue.MatchString(labels[key]) {
			r.refuse(model.ChildPath(path, key), "%.60q is not a label value", labels[key])
		}
	}
}

func validatePort(r *report, path string, number uint32) {
	if number == 0 || number > math.MaxUint16 {
		r.refuse(path, "expected a port from 1 to 65535, found %d", number)
	}
}

func validateExportTo(r *report, list string, exportTo []string) {
	for i, to := range exportTo {
		switch path := model.ItemPath(list, i); {
		case to == "~" && len(exportTo) > 1:
			r.refuse(path, `"~" exports to no namespace, so it cannot be listed with others`)
		case to != "*" && to != "." && to != "~" && !isNamespace(to):
			r.refuse(path, `expected a namespace, ".", "*" or "~", found %.60q`, to)
		}
	}
}
