# Every way to match a request.
apiVersion: v1
kind: Service
metadata: {name: echo, namespace: shop}
spec: {selector: {app: echo}, ports: [{name: grpc, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: echo, namespace: shop}
spec:
  hosts: [echo]
  http:
  - name: path
    match:
    - {name: exact, uri: {exact: /echo.Echo/Say}, statPrefix: say}
    - {uri: {prefix: /Echo.Loud/}, ignoreUriCase: true}
    - uri: {regex: '/echo\.v\d+\..*'}
    route: &echo [{destination: {host: echo}}]
  - name: headers
    match:
    - headers: {user: {exact: a}, X-Tier: {prefix: gold}, trace: {}}
    - withoutHeaders: {user: {exact: b}, debug: {}}
    - headers: {token-bin: {exact: a}}
    route: *echo
  - name: request-line
    match:
    - method: {exact: GET}
    - {scheme: {exact: http}, authority: {exact: "echo:80"}}
    - queryParams: {page: {regex: '\d+'}, raw: {}}
    route: *echo
  - name: caller
    match:
    - {sourceLabels: {app: front}, uri: {prefix: /front}}
    - {sourceNamespace: bank, uri: {prefix: /bank}}
    - {port: 81, uri: {prefix: /other-port}}
    - {gateways: [ingress], uri: {prefix: /outside}}
    route: *echo
  - name: shadowed
    match: [{uri: {prefix: /front/door}, sourceLabels: {app: front}}]
    route: *echo
  - {name: rest, route: *echo}
