--- # *ir.BackendPolicy
Source: 'config.yaml:34: DestinationRule bank/first'
Host: pay
Policy: {ConnectionPool: {HTTP: {MaxRequests: 5}}}
--- # *ir.BackendPolicy
Source: 'config.yaml:39: DestinationRule bank/second'
Host: pay
Policy: {ConnectionPool: {HTTP: {MaxRequests: 6}}}
--- # *ir.BackendPolicy
Source: 'config.yaml:29: DestinationRule istio-system/all'
Host: '*.local'
Policy: {LoadBalancer: {Algorithm: least request}}
--- # *ir.Scope
Source: 'config.yaml:22: Sidecar shop/default'
Egress: [{Imports: [{Namespace: ., Host: '*'}, {Namespace: bank, Host: '*'}]}]
RefuseUnknown: true
