package istio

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

// IsNamespace reports whether name can be that of a namespace.
func IsNamespace(name string) bool { return namespace.MatchString(name) }

// WarnOfCapitals does not refuse, since a client outside Kubernetes may claim such a namespace.
func WarnOfCapitals(r *Report, path, name string) {
	if lower := strings.ToLower(name); lower != name {
		r.Warn(path, "no Kubernetes namespace has capital letters", fmt.Sprintf("it is another namespace than %q", lower))
	}
}

// IsObjectName reports whether name can be that of an object.
func IsObjectName(name string) bool {
	return len(name) <= maxNameLength && objectName.MatchString(name)
}

// isHostname refuses a last label of digits alone, which is a mistyped IP address.
func isHostname(name string) bool {
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	return len(name) <= maxNameLength && strings.Trim(labels[len(labels)-1], "0123456789") != "" &&
		!slices.ContainsFunc(labels, func(label string) bool { return !dnsLabel.MatchString(label) })
}

// IsHostPattern accepts a DNS name, which may start with "*", or an IP address.
func IsHostPattern(host string) bool {
	rest, wildcard := strings.CutPrefix(host, "*")
	return isHostname(host) || isIP(host) || wildcard && isHostname("x"+rest)
}

func validateHostPattern(r *Report, path, host string) {
	if host == "" {
		r.Refuse(path, "it is missing")
	} else if !IsHostPattern(host) {
		r.refuseHost(path, host, "%.80q is not a DNS name")
	}
}

// refuseHost allows for Istio, which takes a last label of digits if it is the only one, is very long, or ends in a dot.
func (r *Report) refuseHost(path, host, format string) {
	labels := strings.Split(host, ".")
	if _, err := strconv.Atoi(labels[len(labels)-1]); (err != nil || len(labels) == 1) && IsHostPattern(strings.TrimSuffix(host, ".")+".x") ||
		len(host) > maxNameLength-len(".x") && len(host) <= maxNameLength {
		r.CannotServe(path, format, host)
	} else {
		r.Refuse(path, format, host)
	}
}

// validateSelector allows for Istio, which refuses only wildcards and an empty name.
func validateSelector(r *Report, path string, labels map[string]string) {
	for key, value := range labels {
		if key == "" || strings.Contains(key+value, "*") {
			ValidateLabels(r, path, labels)
			return
		}
	}
	r.BeyondIstio(func() { ValidateLabels(r, path, labels) })
}

// ValidateLabels refuses names and values that no label can have.
func ValidateLabels(r *Report, path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !labelKey.MatchString(key) {
			r.Refuse(model.ChildPath(path, key), "%.60q is not a label name", key)
		} else if !labelValue.MatchString(labels[key]) {
			r.Refuse(model.ChildPath(path, key), "%.60q is not a label value", labels[key])
		}
	}
}

func validatePort(r *Report, path string, number uint32) {
	if number == 0 || number > math.MaxUint16 {
		r.Refuse(path, "expected a port from 1 to 65535, found %d", number)
	}
}

func validateExportTo(r *Report, list string, exportTo []string) {
	for i, to := range exportTo {
		switch path := model.ItemPath(list, i); {
		case to == "~" && len(exportTo) > 1:
			r.Refuse(path, `"~" exports to no namespace, so it cannot be listed with others`)
		case to != "*" && to != "." && to != "~" && !IsNamespace(to):
			r.Refuse(path, `expected a namespace, ".", "*" or "~", found %.60q`, to)
		}
	}
}

// IsLabelValue reports whether a label can have this value.
func IsLabelValue(value string) bool { return labelValue.MatchString(value) }
