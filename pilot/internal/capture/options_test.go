package capture

import (
	"strings"
	"testing"
)

func TestCheckNamesTheFault(t *testing.T) {
	for want, options := range map[string]Options{
		`includeInboundPorts: "*" is not a port`:              {IncludeInboundPorts: "80,*"},
		`excludeInboundPorts: "*" is not a port`:              {ExcludeInboundPorts: "*"},
		`includeOutboundPorts: "65536" is not a port`:         {IncludeOutboundPorts: "80,65536"},
		`excludeOutboundPorts: "80-90" is not a port`:         {ExcludeOutboundPorts: "80-90"},
		`includeOutboundIPRanges: "10.0.0.1" is not a range`:  {IncludeOutboundIPRanges: "10.0.0.1"},
		`excludeOutboundIPRanges: "*" is not a range`:         {ExcludeOutboundIPRanges: "*"},
		`"::ffff:10.0.0.0/104" would match no packet`:         {ExcludeOutboundIPRanges: "::ffff:10.0.0.0/104"},
		`excludeInterfaces: "eth0 accept" is not the name`:    {ExcludeInterfaces: "eth0 accept"},
		`excludeInterfaces: "sixteen-letters!" is not the na`: {ExcludeInterfaces: "sixteen-letters!"},
		`proxyUID: "envoy" is not a user id`:                  {ProxyUID: "envoy"},
	} {
		if err := options.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", options, err, want)
		}
	}
}

func TestCheckTakesIstiosForms(t *testing.T) {
	for _, options := range []Options{
		{},
		{IncludeInboundPorts: "*", IncludeOutboundIPRanges: "*", ProxyUID: "1000"},
		{IncludeInboundPorts: "80, 443,", ExcludeOutboundIPRanges: "10.1.2.3/8, fd00::/8", ExcludeInterfaces: "net1,eth0.100"},
	} {
		if err := options.Check(); err != nil {
			t.Errorf("%+v: %v", options, err)
		}
	}
}
