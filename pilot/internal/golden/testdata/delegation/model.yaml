--- # *ir.RouteSet
Source: 'config.yaml:20: VirtualService bank/pay'
HTTP:
  - Matches: [{Path: {Kind: prefix, Value: /pay/card}}, {Path: {Kind: prefix, Value: /outside}}]
    Destinations: [{Host: pay}]
    Timeout: 0s
  - {Destinations: [{Host: pay}]}
--- # *ir.RouteSet
Source: 'config.yaml:7: VirtualService shop/front'
Hosts: [front.example.com]
HTTP:
  - Matches: [{Path: {Kind: prefix, Value: /pay}, Headers: [{Name: user}]}]
    Delegate: bank/pay
    Timeout: 3s
    Headers: {Request: {Set: [{Name: x-front, Value: yes}]}}
  - {Matches: [{Path: {Kind: prefix, Value: /ship}}], Delegate: shop/missing}
