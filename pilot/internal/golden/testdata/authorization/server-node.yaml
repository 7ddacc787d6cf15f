--- # lds xds.istio.io/grpc/lds/inbound/0.0.0.0:80 (80ad2094)
name: xds.istio.io/grpc/lds/inbound/0.0.0.0:80
address: {socketAddress: {address: 0.0.0.0, portValue: 80}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound
          rds: {configSource: {ads: {}, resourceApiVersion: V3}, routeConfigName: inbound|80|rbac|}
          httpFilters:
            - name: envoy.filters.http.rbac.DENY
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules:
                  action: DENY
                  policies:
                    ns[istio-system]-policy[bank]-rule[0]:
                      permissions:
                        - andRules:
                            rules:
                              - {orRules: {rules: [{any: true}]}}
                              - andRules: {rules: [{orRules: {rules: [{header: {name: x-debug, stringMatch: {prefix: on}}}]}}]}
                      principals:
                        - andIds:
                            ids:
                              - orIds:
                                  ids:
                                    - orIds:
                                        ids:
                                          - andIds:
                                              ids:
                                                - orIds: {ids: [{authenticated: {principalName: {safeRegex: {regex: 'spiffe://.*/ns/bank/.*'}}}}]}
                                          - andIds:
                                              ids: [{notId: {authenticated: {principalName: {safeRegex: {regex: .+}}}}}, {any: true}]
                              - {any: true}
                    ns[shop]-policy[ask]-rule[0]:
                      permissions:
                        - andRules:
                            rules:
                              - orRules: {rules: [{header: {name: ':authority', stringMatch: {prefix: admin., ignoreCase: true}}}]}
                      principals: [{any: true}]
                    plaintext:
                      permissions: [{any: true}]
                      principals: [{notId: {authenticated: {principalName: {safeRegex: {regex: .+}}}}}]
            - name: envoy.filters.http.rbac
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules:
                  policies:
                    ns[shop]-policy[callers]-rule[0]:
                      permissions:
                        - andRules:
                            rules:
                              - {orRules: {rules: [{destinationPort: 80}]}}
                              - {orRules: {rules: [{urlPath: {path: {safeRegex: {regex: '/echo\.Echo/[^/]+'}}}}]}}
                      principals:
                        - andIds:
                            ids: [{authenticated: {principalName: {safeRegex: {regex: .+}}}}, {notId: {any: true}}]
                    ns[shop]-policy[callers]-rule[1]: {permissions: [{any: true}], principals: [{notId: {any: true}}]}
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsCertificateProviderInstance: {instanceName: default, certificateName: default}
          validationContext: {caCertificateProviderInstance: {instanceName: default, certificateName: ROOTCA}}
        requireClientCertificate: true
    name: inbound-mtls
trafficDirection: INBOUND
--- # rds inbound|80|rbac| (019244f7)
name: inbound|80|rbac|
virtualHosts:
  - name: inbound
    domains: ['*']
    routes:
      - match: {prefix: /, caseSensitive: true}
        nonForwardingAction: {}
        typedPerFilterConfig:
          envoy.filters.http.rbac:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
            rbac:
              rules:
                policies:
                  ns[shop]-policy[callers]-rule[0]:
                    permissions:
                      - andRules:
                          rules:
                            - {orRules: {rules: [{destinationPort: 80}]}}
                            - {orRules: {rules: [{urlPath: {path: {safeRegex: {regex: '/echo\.Echo/[^/]+'}}}}]}}
                    principals:
                      - andIds:
                          ids: [{authenticated: {principalName: {safeRegex: {regex: .+}}}}, {notId: {any: true}}]
                  ns[shop]-policy[callers]-rule[1]: {permissions: [{any: true}], principals: [{notId: {any: true}}]}
          envoy.filters.http.rbac.DENY:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
            rbac:
              rules:
                action: DENY
                policies:
                  ns[istio-system]-policy[bank]-rule[0]:
                    permissions:
                      - andRules:
                          rules:
                            - {orRules: {rules: [{any: true}]}}
                            - andRules: {rules: [{orRules: {rules: [{header: {name: x-debug, stringMatch: {prefix: on}}}]}}]}
                    principals:
                      - andIds:
                          ids:
                            - orIds:
                                ids:
                                  - orIds:
                                      ids:
                                        - andIds:
                                            ids:
                                              - orIds: {ids: [{authenticated: {principalName: {safeRegex: {regex: 'spiffe://.*/ns/bank/.*'}}}}]}
                                        - andIds:
                                            ids: [{notId: {authenticated: {principalName: {safeRegex: {regex: .+}}}}}, {any: true}]
                            - {any: true}
                  ns[shop]-policy[ask]-rule[0]:
                    permissions:
                      - andRules:
                          rules:
                            - orRules: {rules: [{header: {name: ':authority', stringMatch: {prefix: admin., ignoreCase: true}}}]}
                    principals: [{any: true}]
                  plaintext:
                    permissions: [{any: true}]
                    principals: [{notId: {authenticated: {principalName: {safeRegex: {regex: .+}}}}}]
