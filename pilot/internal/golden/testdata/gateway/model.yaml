--- # *ir.Gateway
Source: 'config.yaml:13: Gateway shop/edge'
Name: shop/edge
Selector: app=edge
Servers:
  - Name: http.edge.shop
    AttachedAs: shop/edge
    Port: 80
    HTTP: true
    Hosts: [{Namespace: '*', Host: shop.example.com}]
  - Name: http-redirect.edge.shop
    AttachedAs: shop/edge
    Port: 80
    HTTP: true
    Hosts: [{Namespace: '*', Host: pay.example.com}]
    RequiresTLS: true
  - Name: tls.edge.shop
    AttachedAs: shop/edge
    Port: 443
    Hosts: [{Namespace: '*', Host: pay.example.com}]
    TLS: {Mode: PASSTHROUGH}
--- # *ir.RouteSet
Source: 'config.yaml:38: VirtualService shop/pay'
Hosts: [pay.example.com]
Gateways: [shop/edge]
TLS: [{Matches: [{SNIHosts: [pay.example.com]}], Destinations: [{Host: web, Port: 443}]}]
Attachments: [{Gateway: shop/edge, To: shop/edge, Hosts: [pay.example.com]}]
--- # *ir.RouteSet
Source: 'config.yaml:28: VirtualService shop/shop'
Hosts: [shop.example.com]
Gateways: [shop/edge]
HTTP:
  - {Matches: [{Path: {Kind: prefix, Value: /cart}}], Destinations: [{Host: web, Port: 80}]}
Attachments: [{Gateway: shop/edge, To: shop/edge, Hosts: [shop.example.com]}]
