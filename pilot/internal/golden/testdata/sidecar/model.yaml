--- # *ir.PeerAuthentication
Source: 'config.yaml:20: PeerAuthentication shop/web'
Selector: app=web
Ports: {"9000": STRICT}
--- # *ir.RouteSet
Source: 'config.yaml:40: VirtualService shop/outside'
Hosts: ['*.example.com']
TLS: [{Matches: [{SNIHosts: [old.example.com]}], Destinations: [{Host: web, Port: 9000}]}]
