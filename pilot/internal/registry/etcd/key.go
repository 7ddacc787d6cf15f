package etcd

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// registrations is the prefix of the keys of format version 1.
const registrations = "/pilotd/v1/endpoints/"

// target is a port of a service.
type target struct {
	service model.ServiceKey
	port    uint16
}

// source is a range of keys. Ranges may overlap; each reads its keys on its own.
type source struct {
	// prefix ends in a slash, so that it matches no sibling.
	prefix string
	// fixed is what every key adds to. It is unset for registrations, whose keys say so.
	fixed target
}

// parseSource reads HOST:PORT=PREFIX. A host that is not a Kubernetes name belongs to namespace.
func parseSource(text, namespace, domain string) (source, error) {
	hostPort, prefix, _ := strings.Cut(text, "=")
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil || prefix == "" {
		return source{}, errors.New("the form is HOST:PORT=PREFIX, as in echo.shop.svc." + domain + ":7070=/services/echo")
	}
	port, err := parsePort(portText)
	if err != nil {
		return source{}, err
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if len(validation.IsDNS1123Subdomain(host)) > 0 {
		return source{}, fmt.Errorf("%q is not a DNS name", host)
	}
	service := model.ServiceKey{Host: host, Namespace: namespace}
	if parts := strings.SplitN(host, ".", 3); len(parts) == 3 && (parts[2] == "svc" || parts[2] == "svc."+domain) {
		service = model.KubeServiceKey(parts[0], parts[1], domain)
	}
	return source{prefix: strings.TrimSuffix(prefix, "/") + "/", fixed: target{service, port}}, nil
}

// parseKey returns what a key of the source adds to, and the id that it ends in.
func (s source) parseKey(key, domain string) (to target, id string, err error) {
	rest := strings.TrimPrefix(key, s.prefix)
	if s.fixed != (target{}) {
		return s.fixed, rest, nil
	}
	parts := strings.SplitN(rest, "/", 4)
	if len(parts) < 4 || parts[3] == "" {
		return target{}, "", errors.New("the form is " + registrations + "NAMESPACE/SERVICE/PORT/ID")
	}
	for i, what := range []string{"namespace", "service"} {
		if len(validation.IsDNS1123Label(parts[i])) > 0 {
			return target{}, "", fmt.Errorf("the %s %.80q is not a DNS label in lower case", what, parts[i])
		}
	}
	port, err := parsePort(parts[2])
	if err != nil {
		return target{}, "", err
	}
	return target{model.KubeServiceKey(parts[1], parts[0], domain), port}, parts[3], nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || text[0] == '0' {
		return 0, fmt.Errorf("the port %.80q is not a number from 1 to 65535", text)
	}
	return uint16(port), nil
}
