--- # *ir.RouteSet
Source: 'config.yaml:12: VirtualService shop/echo'
Hosts: [echo]
HTTP:
  - Matches: [{Path: {Kind: prefix, Value: /retry}}]
    Destinations: [{Host: echo}]
    Timeout: 2s
    Retry:
      Attempts: 6
      On: [5xx, reset, cancelled, "429"]
      PerTryTimeout: 500ms
      Backoff: 50ms
      OtherLocalities: true
  - Matches: [{Path: {Kind: prefix, Value: /once}}]
    Destinations: [{Host: echo}]
    Retry: {On: [connect-failure, refused-stream, unavailable, cancelled]}
  - Matches: [{Path: {Kind: prefix, Value: /fault}}]
    Destinations: [{Host: echo}]
    Fault: {Delay: {Percent: 10, Fixed: 1s}, Abort: {Percent: 0.5, GRPCStatus: UNAVAILABLE}}
  - Matches: [{Path: {Kind: prefix, Value: /old}}]
    Redirect: {Status: 308, Scheme: https, Authority: new.example.com, Path: /new}
  - Matches: [{Path: {Kind: prefix, Value: /gone}}]
    DirectResponse: {Status: 410, Body: gone}
  - Matches: [{Path: {Kind: prefix, Value: /v1/}}]
    Destinations: [{Host: echo}]
    Rewrite: {Authority: v1.example.com, PathPrefix: /}
  - Matches: [{Path: {Kind: prefix, Value: /user/}}]
    Destinations: [{Host: echo}]
    Rewrite: {PathRegex: {Pattern: ^/user/(\w+)$, Replacement: /users/\1}}
  - Matches: [{Path: {Kind: prefix, Value: /headers}}]
    Destinations:
      - {Host: echo, Weight: 9}
      - Host: shadow
        Weight: 1
        Headers: {Request: {Set: [{Name: host, Value: shadow.example.com}]}}
    Headers:
      Request:
        Set: [{Name: x-set, Value: 100%}]
        Add: [{Name: x-from, Value: '%DOWNSTREAM_REMOTE_ADDRESS%'}]
        Remove: [x-secret]
      Response: {Set: [{Name: x-served, Value: yes}]}
  - Matches: [{Path: {Kind: prefix, Value: /mirror}}]
    Destinations: [{Host: echo}]
    Mirrors: [{Host: shadow, Port: 7070}, {Host: shadow, Percent: 25}]
  - Matches: [{Path: {Kind: prefix, Value: /cors}}]
    Destinations: [{Host: echo}]
    CORS:
      AllowOrigins: [{Kind: exact, Value: 'https://example.com'}]
      AllowMethods: [GET, POST]
      AllowHeaders: [x-token]
      MaxAge: 1h0m0s
      AllowCredentials: true
  - Matches: [{Path: {Kind: prefix, Value: /unusable}}]
    Redirect: {Status: 305, Path: /new}
  - Matches: [{Path: {Kind: prefix, Value: /nowhere}}]
    Destinations: [{Host: echo, Weight: 1}, {Host: ecko, Weight: 1}]
TLS: [{Matches: [{SNIHosts: [echo.example.com]}], Destinations: [{Host: echo}]}]
TCP: [{Matches: [{Port: 81}], Destinations: [{Host: echo, Port: 80}]}]
