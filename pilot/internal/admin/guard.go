package admin

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

// guard admits callers on loopback, and those with a token of the system namespace.
func (o Options) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLocal(r) {
			if code, err := o.authorize(r); err != nil {
				http.Error(w, err.Error(), code)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (o Options) authorize(r *http.Request) (code int, err error) {
	refusal := fmt.Errorf("debug pages are served only to localhost and to service accounts of namespace %s; use kubectl port-forward", o.SystemNamespace)
	presented := authn.Credentials{Authorization: r.Header.Get("Authorization"), Cluster: r.Header.Get("ClusterID")}
	if presented.Authorization == "" {
		return http.StatusForbidden, refusal
	}
	switch caller, err := o.Authenticate(r.Context(), presented); {
	case errors.Is(err, authn.ErrUndecided):
		return http.StatusServiceUnavailable, err
	case err != nil:
		return http.StatusUnauthorized, err
	case caller.Namespace != o.SystemNamespace:
		return http.StatusForbidden, refusal
	}
	return http.StatusOK, nil
}

// isLocal checks the Host header too, since a web page can point a name of its own at 127.0.0.1.
func isLocal(r *http.Request) bool {
	caller, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && caller.Addr().Unmap().IsLoopback() && isLocalName(r.Host)
}

func isLocalName(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	_, err = netip.ParseAddr(host)
	return err == nil || host == "localhost"
}
