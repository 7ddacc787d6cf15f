package xds

import (
	"cmp"
	"path"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// A gRPC cluster holds one DNS name or only IP addresses. So a service with more is an aggregate
// of parts, which the client tries in order. To balance between the parts of the first tier, a
// route divides its calls among aggregates that each start with another.

const (
	// IPMember is the part that holds the IP endpoints.
	IPMember = "ips"
	// leadPrefix before a part names the aggregate that starts with it. That one's parts follow after a
	// slash: they are clusters of its own, since C-core finds no leaf that another aggregate has listed.
	leadPrefix = "first/"
	// lastPrefix marks an aggregate's last part, where outlier detection must leave an endpoint.
	lastPrefix = "last/"
)

// PartOf names the part that holds an endpoint.
func PartOf(address model.Address, port uint16) string {
	if address.Hostname == "" {
		return IPMember
	}
	return HostPort(address.Hostname, port)
}

// member is ClusterName.Member, read as [first/LEAD/][last/]PART or first/LEAD.
type member struct {
	lead, part string
	last       bool
}

func (n ClusterName) member() (m member) {
	rest, leads := strings.CutPrefix(n.Member, leadPrefix)
	if leads {
		m.lead, rest, _ = strings.Cut(rest, "/")
	}
	m.part, m.last = strings.CutPrefix(rest, lastPrefix)
	return m
}

// Lead returns the part that an aggregate starts with, if its name says so.
func (n ClusterName) Lead() string { return n.member().lead }

// Part returns the part that the name is of, or "" if it is of a whole service.
func (n ClusterName) Part() string { return n.member().part }

// HasFallback reports whether the name is that of a part that an aggregate can go on from.
func (n ClusterName) HasFallback() bool { return n.Part() != "" && !n.member().last }

// WithPart names a part of the aggregate.
func (n ClusterName) WithPart(part string, last bool) ClusterName {
	if last {
		part = lastPrefix + part
	}
	n.Member = path.Join(n.Member, part)
	return n
}

// HasValidMember reports whether Member names a part that an endpoint could be in.
func (n ClusterName) HasValidMember() bool {
	part := cmp.Or(n.Part(), n.Lead())
	_, port, _ := SplitTarget(part)
	return part == IPMember || port != 0
}

// LedBy names the aggregate that starts with a part.
func (n ClusterName) LedBy(part string) ClusterName {
	n.Member = leadPrefix + part
	return n
}
