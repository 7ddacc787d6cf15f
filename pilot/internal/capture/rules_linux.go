package capture

import (
	"net/netip"
	"slices"
)

// inboundRules see each new connection from outside the pod. The first rule that matches decides.
func (s selection) inboundRules(c chain) {
	c.pass(notTCP())
	for _, name := range s.exceptInterfaces {
		c.pass(arrivesOn(name))
	}
	c.pass(c.toPorts("status", statusPorts))
	if !s.allInbound {
		c.redirect(inboundPort, c.toPorts("include", s.inboundPorts))
		return
	}
	c.pass(c.toPorts("exclude", s.exceptInboundPorts))
	c.redirect(inboundPort)
}

// outboundRules see each new connection from the application or the sidecar.
func (s selection) outboundRules(c chain) {
	c.pass(notTCP())
	for _, name := range s.exceptInterfaces {
		c.pass(leavesOn(name))
	}
	c.pass(c.toPorts("exclude", s.exceptOutboundPorts))
	c.pass(c.to(c.family.localhost))

	staysInPod, fromProxy := leavesOn("lo"), ownedBy(s.proxyUID)
	c.pass(staysInPod, c.from(c.family.passthrough))
	c.pass(staysInPod, c.toPorts("status", statusPorts))
	// The sidecar chose its own pod as a Service's endpoint, and must treat the connection as any other that comes in.
	c.redirect(inboundPort, staysInPod, fromProxy)
	c.pass(fromProxy)
	// The application reaches its own address directly, unless the user asks for loopback to be captured.
	if !slices.ContainsFunc(s.outboundIPRanges, func(r netip.Prefix) bool { return r.Addr().IsLoopback() }) {
		c.pass(staysInPod)
	}

	c.pass(c.toRanges("exclude", s.exceptOutboundIPRanges))
	if s.allOutbound {
		c.redirect(outboundPort)
		return
	}
	c.redirect(outboundPort, c.toPorts("include", s.outboundPorts))
	c.redirect(outboundPort, c.toRanges("include", s.outboundIPRanges))
}
