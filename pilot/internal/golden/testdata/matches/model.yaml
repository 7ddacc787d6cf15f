--- # *ir.RouteSet
Source: 'config.yaml:7: VirtualService shop/echo'
Hosts: [echo]
HTTP:
  - Name: path
    Matches:
      - {Name: exact, Path: {Kind: exact, Value: /echo.Echo/Say}, StatPrefix: say}
      - {Path: {Kind: prefix, Value: /Echo.Loud/}, IgnoreCase: true}
      - {Path: {Kind: regex, Value: /echo\.v\d+\..*}}
    Destinations: [{Host: echo}]
  - Name: headers
    Matches:
      - Headers:
          - {Name: x-tier, Kind: prefix, Value: gold}
          - {Name: trace}
          - {Name: user, Kind: exact, Value: a}
      - Headers:
          - {Name: debug, Invert: true}
          - {Name: user, Kind: exact, Value: b, Invert: true, MissingIsEmpty: true}
      - {Headers: [{Name: token-bin, Kind: exact, Value: a}]}
    Destinations: [{Host: echo}]
  - Name: request-line
    Matches:
      - {Headers: [{Name: ':method', Kind: exact, Value: GET}]}
      - Headers:
          - {Name: ':scheme', Kind: exact, Value: http}
          - {Name: ':authority', Kind: exact, Value: 'echo:80'}
      - {Query: [{Name: page, Kind: regex, Value: \d+}, {Name: raw}]}
    Destinations: [{Host: echo}]
  - Name: caller
    Matches:
      - {Labels: app=front, Path: {Kind: prefix, Value: /front}}
      - {Namespace: bank, Path: {Kind: prefix, Value: /bank}}
      - {Port: 81, Path: {Kind: prefix, Value: /other-port}}
      - {Gateways: [shop/ingress], Path: {Kind: prefix, Value: /outside}}
    Destinations: [{Host: echo}]
  - Name: shadowed
    Matches: [{Labels: app=front, Path: {Kind: prefix, Value: /front/door}}]
    Destinations: [{Host: echo}]
  - {Name: rest, Destinations: [{Host: echo}]}
