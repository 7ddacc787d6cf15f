{{/* Ends the name of each object, so that releases can share a namespace. Empty without revisionedNames. */}}
{{- define "pilotd.suffix" -}}
{{- if .Values.revisionedNames }}
{{- $revision := .Values.revision | default "" }}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,30}[a-z0-9])?$" $revision) }}
{{- fail (printf "revisionedNames needs a revision of 1 to 32 lower-case letters, digits and inner dashes, not %q" $revision) }}
{{- end }}
{{- if has $revision (list "default" "pilotd") }}
{{- fail (printf "revisionedNames needs another revision than %q, which a release without a revision answers to" $revision) }}
{{- end }}
{{- if regexMatch "^(reader$|(etcd|ingressgateway|eastwestgateway)(-|$))" $revision }}
{{- fail (printf "revisionedNames needs another revision than %q, since pilotd-%s may name another object" $revision $revision) }}
{{- end }}
{{- print "-" $revision }}
{{- end }}
{{- end }}

{{- define "pilotd.name" -}}
pilotd{{ include "pilotd.suffix" . }}
{{- end }}

{{/* Istio's dashboards select pods named istiod-*. */}}
{{- define "pilotd.deploymentName" -}}
istiod-{{ include "pilotd.name" . }}
{{- end }}

{{- define "pilotd.serviceName" -}}
{{ .Values.service.name }}{{ include "pilotd.suffix" . }}
{{- end }}

{{- define "pilotd.discoveryAddress" -}}
{{ include "pilotd.serviceName" . }}.{{ .Release.Namespace }}.svc:15012
{{- end }}

{{/* Names what is cluster-wide, so that each namespace can have a control plane. */}}
{{- define "pilotd.clusterWideName" -}}
pilotd-{{ .Release.Namespace }}{{ include "pilotd.suffix" . }}
{{- end }}

{{- define "pilotd.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "pilotd.revision" -}}
{{ .Values.revision | default "default" }}
{{- end }}

{{/* istioctl and Istio's dashboards take what has app=istiod for an istiod, so pilotd has it only in istiod's place. */}}
{{- define "pilotd.appLabel" -}}
app: {{ .Values.service.name }}
{{- end }}

{{/* A Deployment's selector cannot change, so another revision differs in a value. With one more label it would still match. */}}
{{- define "pilotd.component" -}}
app.kubernetes.io/component: discovery{{ include "pilotd.suffix" . }}
{{- end }}

{{- define "pilotd.selector" -}}
app.kubernetes.io/name: pilotd
{{ include "pilotd.component" . }}
{{- end }}

{{- define "pilotd.etcdSelector" -}}
app.kubernetes.io/name: pilotd
app.kubernetes.io/component: etcd
{{- end }}

{{- define "pilotd.labels" -}}
app.kubernetes.io/name: pilotd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the root context and a name. */}}
{{- define "pilotd.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "pilotd.labels" $root | nindent 2 }}
{{- end }}

{{- define "pilotd.ipFamilies" -}}
{{- with .Values.ipFamilyPolicy }}
ipFamilyPolicy: {{ . }}
{{- end }}
{{- with .Values.ipFamilies }}
ipFamilies: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "pilotd.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "pilotd.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "pilotd.scheduling" -}}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Not empty if there is a webhook. */}}
{{- define "pilotd.hasWebhooks" -}}
{{ if or .Values.injection.enabled .Values.validation.enabled }}true{{ end }}
{{- end }}

{{/* Takes the root context and a path. pilotd fills in the caBundle. */}}
{{- define "pilotd.webhook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 10
clientConfig:
  service:
    name: {{ include "pilotd.serviceName" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ last . }}
    port: 443
{{- end }}

{{/* Not empty unless it is turned off. An upgrade with --reuse-values brings no value for it. */}}
{{- define "pilotd.writesFindings" -}}
{{ if ne (toString .Values.writeFindings) "false" }}true{{ end }}
{{- end }}

{{/* Not empty in a cluster whose control plane runs in another. */}}
{{- define "pilotd.isRemote" -}}
{{ if eq (toString .Values.profile) "remote" }}true{{ end }}
{{- end }}
