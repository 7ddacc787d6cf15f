# An Envoy that serves the Gateway edge of the namespace shop. On the plaintext port it gets no certificates.
node:
  id: router~127.0.0.1~edge-1.shop~shop.svc.cluster.local
  cluster: edge
  metadata:
    XDS_SDS: false # It has no agent, and so no certificate of the mesh.
    LABELS: {gateway.networking.k8s.io/gateway-name: edge}
dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    set_node_on_first_message_only: true
    grpc_services:
    - envoy_grpc: {cluster_name: xds-grpc}
  cds_config: {ads: {}}
  lds_config: {ads: {}}
static_resources:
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
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 15010}}}
