--- # *ir.BackendPolicy
Source: 'config.yaml:17: DestinationRule shop/echo'
Host: echo
Policy:
  ConnectionPool:
    TCP:
      MaxConnections: 10
      ConnectTimeout: 1s
      IdleTimeout: 0s
      Keepalive: {Probes: 3, Time: 1m0s}
    HTTP: {MaxRequests: 100, MaxRetries: 5, MaxConcurrentStreams: 50}
  RetryBudget: {Percent: 10}
Subsets:
  - Name: least
    Labels: version=v1
    Policy: {LoadBalancer: {Algorithm: least request, SlowStart: {Window: 30s, MinimumPercent: 5}}}
  - Name: header
    Policy: {LoadBalancer: {Algorithm: ring hash, Hash: {Header: x-user}, MinRingSize: 8192}}
  - Name: cookie
    Policy:
      LoadBalancer: {Algorithm: maglev, Hash: {Cookie: {Name: id, TTL: 0s}}, MaglevTableSize: 13}
  - Name: load
    Policy:
      LoadBalancer:
        Algorithm: weighted by utilization
        Utilization: {UpdatePeriod: 2s, ErrorPenaltyPercent: 50}
  - Name: ejecting
    Policy:
      Ports:
        - Port: 80
          LoadBalancer: {Algorithm: random}
          Outlier: {ServerErrors: 3, Interval: 5s, MaxEjectionPercent: 100, MinHealthPercent: 10}
--- # *ir.RouteSet
Source: 'config.yaml:48: VirtualService shop/echo'
Hosts: [echo]
HTTP:
  - Matches: [{Path: {Kind: prefix, Value: /least}}]
    Destinations: [{Host: echo, Subset: least}]
  - Matches: [{Path: {Kind: prefix, Value: /header}}]
    Destinations: [{Host: echo, Subset: header}]
  - Matches: [{Path: {Kind: prefix, Value: /cookie}}]
    Destinations: [{Host: echo, Subset: cookie}]
  - Matches: [{Path: {Kind: prefix, Value: /load}}]
    Destinations: [{Host: echo, Subset: load}]
  - Matches: [{Path: {Kind: prefix, Value: /ejecting}}]
    Destinations: [{Host: echo, Subset: ejecting}]
