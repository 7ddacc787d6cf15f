{{- $revision := ternary "pilotd" .Values.revision (eq (include "pilotd.revision" .) "default") }}
{{- $suffix := include "pilotd.suffix" . }}
{{- $gateways := dict "ingressgateway" (.Values.gateways).ingress "eastwestgateway" (.Values.gateways).eastWest }}
{{- $ports := dict "ingressgateway" (dict "http" 80 "https" 443) "eastwestgateway" (dict "tls" 15443) }}
{{- range $role, $gateway := $gateways }}
{{- if ($gateway).enabled }}
{{- if not $.Values.injection.enabled }}
{{- fail "the chart's gateways need injection.enabled" }}
{{- end }}
{{- $name := print "pilotd-" $role $suffix }}
{{- $labels := dict "app" $name "istio" $role }}
{{- $network := dict }}
{{- if eq $role "eastwestgateway" }}
{{- $network = dict "topology.istio.io/network" (required "set gateways.eastWest.network to this cluster's" $gateway.network) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pilotd.metadata" (list $ $name) | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pilotd.metadata" (list $ $name) | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ merge (dict "istio.io/rev" $revision) $labels $network | toJson }}
      annotations: {inject.istio.io/templates: gateway}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      {{- include "pilotd.scheduling" $ | nindent 6 }}
      containers: [{name: istio-proxy, image: auto}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) $labels $network | toJson }}
  annotations: {{ toJson $gateway.serviceAnnotations }}
spec:
  type: {{ $gateway.serviceType }}
  selector: {{ toJson $labels }}
  ports:
    - {name: tcp-status, port: 15021}
    {{- range $protocol, $port := get $ports $role }}
    - {name: {{ $protocol }}, port: {{ $port }}}
    {{- end }}
{{- end }}
{{- end }}
{{- if ((.Values.gateways).ingress).enabled }}
---
# pilotd gives a gateway a Secret only if its account could get that itself. They are named, since the CA's is in this namespace too.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pilotd.metadata" (list . (print "pilotd-ingressgateway" $suffix)) | nindent 2 }}
rules:
  {{- with .Values.gateways.ingress.secrets }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- else }} []
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pilotd.metadata" (list . (print "pilotd-ingressgateway" $suffix)) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pilotd-ingressgateway{{ $suffix }}}
subjects:
  - {kind: ServiceAccount, name: pilotd-ingressgateway{{ $suffix }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- if ((.Values.gateways).eastWest).enabled }}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  {{- include "pilotd.metadata" (list . (print "pilotd-eastwestgateway" $suffix)) | nindent 2 }}
spec:
  selector: {app: pilotd-eastwestgateway{{ $suffix }}}
  servers:
    - port: {number: 15443, name: tls, protocol: TLS}
      tls: {mode: AUTO_PASSTHROUGH}
      hosts: [{{ print "*." .Values.domain | quote }}]
{{- end }}
