package register

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// DefaultTTL is the lease's length unless [Config.TTL] gives another.
const DefaultTTL = 10 * time.Second

// Config describes one endpoint of one port of a service. The first four
// fields are required.
type Config struct {
	// Namespace, Service and Port are what clients dial:
	// SERVICE.NAMESPACE.svc.cluster.local:PORT.
	Namespace, Service string
	Port               int
	// Address is the IP:PORT at which clients reach this process.
	Address string

	// Labels are what a DestinationRule's subsets select on.
	Labels map[string]string
	// Locality is REGION[/ZONE[/SUBZONE]].
	Locality string
	// Weight is relative to the service's other endpoints. Zero counts as one.
	Weight uint32
	// Network names the network on which Address can be reached.
	Network string
	// ServiceAccount is the identity that the process runs as.
	ServiceAccount string

	// TTL is how long the endpoint outlives a process that dies or loses etcd.
	// It is rounded up to whole seconds, and to etcd's own minimum.
	TTL time.Duration
	// ID is the last part of the key. The default is Address and a random suffix,
	// so that a process and its replacement have a key each. Of registrations that
	// share an ID the newest holds the key, and an older one stands by until it is free.
	ID string
	// Logger hears of each change of state. The default is [slog.Default].
	Logger *slog.Logger
}

var namePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// Validate returns the error that [Start] would, without touching etcd.
func (c Config) Validate() error {
	const wantName = "want 1 to 63 lower-case letters, digits and inner hyphens"
	_, emptyLabel := c.Labels[""]
	switch {
	case !namePattern.MatchString(c.Namespace):
		return fmt.Errorf("namespace %q: %s", c.Namespace, wantName)
	case !namePattern.MatchString(c.Service):
		return fmt.Errorf("service %q: %s", c.Service, wantName)
	case c.Port < 1 || c.Port > 65535:
		return fmt.Errorf("service port %d: want a number from 1 to 65535", c.Port)
	case strings.ContainsFunc(c.ID, func(r rune) bool { return r == '/' || !unicode.IsPrint(r) }):
		return fmt.Errorf("id %q: a part of a key cannot hold a slash or an unprintable character", c.ID)
	case strings.Count(c.Locality, "/") > 2:
		return fmt.Errorf("locality %q: want REGION[/ZONE[/SUBZONE]]", c.Locality)
	case emptyLabel:
		return errors.New("a label has an empty key")
	case c.TTL != 0 && (c.TTL < time.Second || c.TTL > 24*time.Hour):
		return fmt.Errorf("TTL %s: want from 1s to 24h", c.TTL)
	}
	if err := validateAddress(c.Address); err != nil {
		return fmt.Errorf("address %q: %w", c.Address, err)
	}
	return nil
}

func validateAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return errors.New("want IP:PORT or [IPv6]:PORT")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return errors.New("the port must be a number from 1 to 65535")
	}
	ip, err := netip.ParseAddr(host)
	switch {
	case host == "" || ip.Unmap().IsUnspecified():
		return errors.New("clients cannot dial a wildcard; give an address at which they reach this host")
	case ip.Zone() != "" || ip.Unmap().Is6() && ip.IsLinkLocalUnicast():
		return errors.New("an IPv6 link-local address or zone means nothing to another host")
	case ip.IsMulticast() || ip.Unmap() == netip.AddrFrom4([4]byte{255, 255, 255, 255}):
		return errors.New("clients cannot dial a multicast or broadcast address")
	case err != nil && !strings.EqualFold(host, "localhost"):
		return errors.New("the host is not an IP address, and pilotd resolves no name but localhost")
	}
	return nil
}

func (c Config) key() string {
	id := cmp.Or(c.ID, c.Address+"-"+strings.ToLower(rand.Text()[:8]))
	return fmt.Sprintf("/pilotd/v1/endpoints/%s/%s/%d/%s", c.Namespace, c.Service, c.Port, id)
}

// metadata has its fields in alphabetical order, which is how a map is encoded.
type metadata struct {
	Labels         map[string]string `json:"labels,omitempty"`
	Locality       string            `json:"locality,omitempty"`
	Network        string            `json:"network,omitempty"`
	ServiceAccount string            `json:"serviceAccount,omitempty"`
	Weight         uint32            `json:"weight,omitempty"`
}

// value returns what etcd's naming/endpoints would store. That package keeps
// its encoding private and cannot make a write conditional.
func (c Config) value() (string, error) {
	update := struct {
		Op       uint8
		Addr     string
		Metadata *metadata
	}{Addr: c.Address}
	if len(c.Labels) > 0 || c.Locality+c.Network+c.ServiceAccount != "" || c.Weight != 0 {
		update.Metadata = &metadata{c.Labels, c.Locality, c.Network, c.ServiceAccount, c.Weight}
	}
	data, err := json.Marshal(update)
	return string(data), err
}
