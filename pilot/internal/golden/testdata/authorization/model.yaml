--- # *ir.Authorization
Source: 'config.yaml:17: AuthorizationPolicy istio-system/bank'
Action: DENY
Rules:
  - From: [[{Field: namespaces, Attribute: source.namespace, Values: [bank]}]]
    When:
      - [{Field: values, Attribute: request.headers, Key: x-debug, Values: [on*]}]
      - [{Field: notValues, Attribute: remote.ip, Values: [10.0.0.1], Negated: true}]
      - - Field: notValues
          Attribute: request.auth.claims
          Key: '[group]'
          Values: [admin]
          Negated: true
--- # *ir.Authorization
Source: 'config.yaml:34: AuthorizationPolicy shop/ask'
Action: CUSTOM
Provider: opa
Rules: [{To: [[{Field: hosts, Attribute: request.host, Values: [admin.*]}]]}]
--- # *ir.Authorization
Source: 'config.yaml:7: AuthorizationPolicy shop/callers'
Selector: app=echo
Action: ALLOW
Rules:
  - From:
      - - Field: principals
          Attribute: source.principal
          Values: [cluster.local/ns/shop/sa/front]
        - {Field: notIpBlocks, Attribute: source.ip, Values: [10.9.0.0/16], Negated: true}
    To:
      - - {Field: ports, Attribute: destination.port, Values: ["80"]}
        - {Field: paths, Attribute: request.path, Values: ['/echo.Echo/{*}']}
  - {From: [[{Field: requestPrincipals, Attribute: request.auth.principal, Values: ['*']}]]}
--- # *ir.Authorization
Source: 'config.yaml:29: AuthorizationPolicy shop/trial'
Action: DENY
DryRun: true
Rules: [{}]
--- # *ir.PeerAuthentication
{Source: 'config.yaml:2: PeerAuthentication shop/shop', Mode: STRICT}
--- # *ir.RequestAuthentication
Source: 'config.yaml:42: RequestAuthentication shop/tokens'
Providers: [{Issuer: 'https://example.com', Audiences: [echo], JWKSURI: 'https://example.com/keys'}]
