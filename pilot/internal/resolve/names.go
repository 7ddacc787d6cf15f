package resolve

import "strings"

// ExpandShortName returns the host that a pod's DNS search path would try
// first for a dialled name, or "" if the name is not a short form.
func ExpandShortName(host, namespace, domain string) string {
	switch dots := strings.Count(host, "."); {
	case strings.HasSuffix(host, "."):
		return ""
	case dots == 0:
		return host + "." + namespace + ".svc." + domain
	case dots == 1:
		return host + ".svc." + domain
	case dots == 2 && strings.HasSuffix(host, ".svc"):
		return host + "." + domain
	default:
		return ""
	}
}

// NamespaceOf returns NS of "NAME.NS.svc.DOMAIN", or "".
func NamespaceOf(host string) string {
	if labels := strings.SplitN(host, ".", 4); len(labels) == 4 && labels[2] == "svc" {
		return labels[1]
	}
	return ""
}
