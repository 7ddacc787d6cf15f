// Package capture redirects a pod's TCP connections to its sidecar, with nftables.
package capture

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// The ports to which connections are redirected.
const (
	outboundPort = 15001
	inboundPort  = 15006
)

// statusPorts are the sidecar's own, for probes and metrics, whose callers are outside the mesh.
var statusPorts = []uint16{15020, 15021, 15090}

// Options say what is captured. The lists are comma-separated, as in the annotations traffic.sidecar.istio.io/*.
// An empty list holds nothing.
type Options struct {
	// IncludeInboundPorts may be "*". Only then does ExcludeInboundPorts count.
	IncludeInboundPorts string
	ExcludeInboundPorts string
	// IncludeOutboundIPRanges may be "*". Exclusions win over it and over IncludeOutboundPorts.
	IncludeOutboundIPRanges string
	ExcludeOutboundIPRanges string
	// IncludeOutboundPorts are captured outside the included ranges too.
	IncludeOutboundPorts string
	ExcludeOutboundPorts string
	ExcludeInterfaces    string
	// ProxyUID is the user whose connections leave the pod. Empty means 1337.
	ProxyUID string
}

// Check returns an error that names each option that cannot be understood.
func (o Options) Check() error {
	_, err := o.parse()
	return err
}

// selection is Options, parsed.
type selection struct {
	allInbound                               bool
	inboundPorts, exceptInboundPorts         []uint16
	allOutbound                              bool
	outboundIPRanges, exceptOutboundIPRanges []netip.Prefix
	outboundPorts, exceptOutboundPorts       []uint16
	exceptInterfaces                         []string
	proxyUID                                 uint32
}

func (o Options) parse() (selection, error) {
	var errs []error
	s := selection{
		allInbound:             strings.TrimSpace(o.IncludeInboundPorts) == "*",
		allOutbound:            strings.TrimSpace(o.IncludeOutboundIPRanges) == "*",
		exceptInboundPorts:     parseList(&errs, "excludeInboundPorts", o.ExcludeInboundPorts, parsePort),
		exceptOutboundIPRanges: parseList(&errs, "excludeOutboundIPRanges", o.ExcludeOutboundIPRanges, parseRange),
		outboundPorts:          parseList(&errs, "includeOutboundPorts", o.IncludeOutboundPorts, parsePort),
		exceptOutboundPorts:    parseList(&errs, "excludeOutboundPorts", o.ExcludeOutboundPorts, parsePort),
		exceptInterfaces:       parseList(&errs, "excludeInterfaces", o.ExcludeInterfaces, parseInterface),
		proxyUID:               1337,
	}
	if !s.allInbound {
		s.inboundPorts = parseList(&errs, "includeInboundPorts", o.IncludeInboundPorts, parsePort)
	}
	if !s.allOutbound {
		s.outboundIPRanges = parseList(&errs, "includeOutboundIPRanges", o.IncludeOutboundIPRanges, parseRange)
	}
	if o.ProxyUID != "" {
		uid, err := strconv.ParseUint(o.ProxyUID, 10, 32)
		if err != nil || uid == math.MaxUint32 {
			errs = append(errs, fmt.Errorf("proxyUID: %q is not a user id", o.ProxyUID))
		}
		s.proxyUID = uint32(uid)
	}
	return s, errors.Join(errs...)
}

// parseList adds its first fault to errs.
func parseList[T any](errs *[]error, option, list string, parse func(string) (T, error)) []T {
	var values []T
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		value, err := parse(item)
		if err != nil {
			*errs = append(*errs, fmt.Errorf("%s: %q %w", option, item, err))
			return nil
		}
		values = append(values, value)
	}
	return values
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, errors.New("is not a port number")
	}
	return uint16(port), nil
}

func parseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, errors.New("is not a range such as 10.0.0.0/8 or fd00::/8")
	}
	if prefix.Addr().Is4In6() {
		return netip.Prefix{}, errors.New("would match no packet; write it as an IPv4 range")
	}
	return prefix.Masked(), nil
}

var interfaceName = regexp.MustCompile(`^[\w.@-]{1,15}$`)

func parseInterface(text string) (string, error) {
	if !interfaceName.MatchString(text) {
		return "", errors.New("is not the name of an interface")
	}
	return text, nil
}
