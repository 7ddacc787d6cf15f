# An Envoy that passes requests from port 8080 to the service echo in the namespace shop.
# It runs beside "pilotd agent --sds", and shares the folders of the agent's two sockets.
node:
  id: sidecar~10.0.0.7~edge.shop~shop.svc.cluster.local # the pod's address, name and namespace
  cluster: edge
  metadata:
    XDS_SDS: "true" # take the mesh's certificate and roots from sds-grpc
admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 15000}
typed_dns_resolver_config: # Envoy takes no other change of clusters while one waits for DNS
  name: envoy.network.dns_resolver.cares
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.network.dns_resolver.cares.v3.CaresDnsResolverConfig
    query_timeout_seconds: 1
    query_tries: 2
dynamic_resources:
  ads_config:
    api_type: GRPC # or DELTA_GRPC
    set_node_on_first_message_only: true
    grpc_services:
    - envoy_grpc: {cluster_name: xds-grpc}
  cds_config: {ads: {}}
static_resources:
  listeners:
  - name: echo
    address:
      socket_address: {address: 127.0.0.1, port_value: 8080}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: echo
          # Without these, /./admin and //admin would get past a route for /admin.
          normalize_path: true
          merge_slashes: true
          rds:
            route_config_name: outbound|7070||echo.shop.svc.cluster.local
            config_source: {ads: {}}
          http_filters:
          - name: envoy.filters.http.cors
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
          - name: envoy.filters.http.fault
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
  - name: xds-grpc
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
    load_assignment:
      cluster_name: xds-grpc
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {pipe: {path: /etc/istio/proxy/XDS}}}
  - name: sds-grpc
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
    load_assignment:
      cluster_name: sds-grpc
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {pipe: {path: /var/run/secrets/workload-spiffe-uds/socket}}}
