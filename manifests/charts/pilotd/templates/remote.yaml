{{- if include "pilotd.isRemote" . }}
{{- $address := (.Values.remote).address | required "profile=remote needs remote.address, at which this cluster reaches the primary's pilotd" }}
{{- if eq .Values.clusterID "Kubernetes" }}
{{- fail "profile=remote needs a clusterID of the cluster's own, the one that pilotd onboard gets as --name" }}
{{- end }}
{{- $port := int (.Values.remote.webhookPort | default 443) }}
{{- $family := ternary "IPv6" (ternary "IPv4" "" (regexMatch "^[0-9.]+$" $address)) (contains ":" $address) }}
{{- if and (not $family) (ne $port 443) }}
{{- fail "remote.webhookPort needs an IP address in remote.address" }}
{{- end }}
{{- $name := include "pilotd.serviceName" . }}
# It has the name that is in the primary's certificate.
apiVersion: v1
kind: Service
metadata:
  {{- include "pilotd.metadata" (list . $name) | nindent 2 }}
spec:
  {{- if $family }}
  ipFamilies: [{{ $family }}]
  {{- else }}
  type: ExternalName
  externalName: {{ quote $address }}
  {{- end }}
  ports:
    - {name: https-dns, port: 15012}
    - {name: https-webhook, port: 443, targetPort: {{ $port }}}
{{- if $family }}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  {{- include "pilotd.metadata" (list . $name) | nindent 2 }}
    kubernetes.io/service-name: {{ $name }}
addressType: {{ $family }}
endpoints:
  - {addresses: [{{ quote $address }}], conditions: {ready: true}}
ports:
  - {name: https-dns, port: 15012}
  - {name: https-webhook, port: {{ $port }}}
{{- end }}
{{- end }}
