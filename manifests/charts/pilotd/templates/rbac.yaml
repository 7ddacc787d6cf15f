{{- if not (include "pilotd.isRemote" .) }}
{{- $name := include "pilotd.clusterWideName" . }}
{{- $local := include "pilotd.name" . }}
{{- $ownCA := not (.Values.externalCA).address }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pilotd.metadata" (list . $local) | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "pilotd.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services, pods, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [serviceentries, workloadentries, destinationrules, virtualservices, sidecars, gateways, envoyfilters]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [security.istio.io]
    resources: [peerauthentications, authorizationpolicies, requestauthentications]
    verbs: [list, watch]
  - apiGroups: [telemetry.istio.io]
    resources: [telemetries]
    verbs: [list, watch]
  - apiGroups: [extensions.istio.io]
    resources: [wasmplugins]
    verbs: [list, watch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [istio-ca-root-cert]
    verbs: [get, list, watch{{ if $ownCA }}, update{{ end }}]
  {{- if $ownCA }}
  # Kubernetes cannot limit creation by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  {{- end }}
  {{- if .Values.autoRegister }}
  - apiGroups: [networking.istio.io]
    resources: [workloadentries, workloadentries/status]
    verbs: [create, update, delete]
  - apiGroups: [networking.istio.io]
    resources: [workloadgroups]
    verbs: [list, watch]
  {{- end }}
  {{- if include "pilotd.writesFindings" . }}
  # An event needs its Service's UID.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [networking.istio.io]
    resources: [serviceentries/status, workloadentries/status, destinationrules/status, virtualservices/status, sidecars/status, gateways/status, envoyfilters/status]
    verbs: [get, update]
  - apiGroups: [security.istio.io]
    resources: [peerauthentications/status, authorizationpolicies/status, requestauthentications/status]
    verbs: [get, update]
  - apiGroups: [telemetry.istio.io]
    resources: [telemetries/status]
    verbs: [get, update]
  - apiGroups: [extensions.istio.io]
    resources: [wasmplugins/status]
    verbs: [get, update]
  {{- end }}
  {{- if or (.Values.gateways).enabled ((.Values.gateways).ingress).enabled }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- if (.Values.gateways).enabled }}
  # pilotd watches only those that a Gateway names, but Kubernetes cannot limit it to them.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [create]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      {{- range list "gatewayclasses" "gateways" "listenersets" "httproutes" "grpcroutes" "tlsroutes" "tcproutes" "backendtlspolicies" }}
      - {{ . }}/status
      {{- end }}
    verbs: [update]
  {{- end }}
  {{- with .Values.repair }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [{{ eq . "delete" | ternary "delete" "patch" }}]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
  {{- if include "pilotd.hasWebhooks" . }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "pilotd.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $local }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pilotd.metadata" (list . $local) | nindent 2 }}
rules:
  {{- if $ownCA }}
  # The CA, and remote secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create]
  # To renew a self-signed root.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [istio-ca-secret, pilotd-ca-secret]
    verbs: [update]
  {{- else }}
  # Remote secrets. Kubernetes cannot limit this by their label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.autoRegister }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  # The trust domain, for issue-cert in pilotd's pod.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $local }}]
    verbs: [get]
  {{- if include "pilotd.writesFindings" . }}
  # These tell whether an istiod shares the cluster.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [istio-namespace-controller-election, istio-leader]
    verbs: [get]
  {{- end }}
  {{- if or .Values.repair (.Values.gateways).enabled (include "pilotd.writesFindings" .) }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- if .Values.repair }}
      - pilotd-repair
      {{- end }}
      {{- if (.Values.gateways).enabled }}
      - pilotd-gateway
      {{- end }}
      {{- if include "pilotd.writesFindings" . }}
      - pilotd-findings
      - pilotd-findings-{{ include "pilotd.revision" . }}
      {{- end }}
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pilotd.metadata" (list . $local) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $local }}}
subjects:
  - {kind: ServiceAccount, name: {{ $local }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
