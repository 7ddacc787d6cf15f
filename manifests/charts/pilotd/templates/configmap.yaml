{{- if not (include "pilotd.isRemote" .) }}
{{- $mesh := dict "rootNamespace" .Release.Namespace }}
{{- if .Values.revisionedNames }}
{{- /* This keeps the revision's Service cluster-local, as pilotd and istiod are by their names. */}}
{{- $_ := set $mesh "defaultConfig" (dict "discoveryAddress" (include "pilotd.discoveryAddress" .)) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pilotd.metadata" (list . (include "pilotd.name" .)) | nindent 2 }}
data:
  mesh: |
    {{- mergeOverwrite $mesh .Values.meshConfig | toYaml | nindent 4 }}
  meshNetworks: |
    {{- .Values.meshNetworks | default dict | toYaml | nindent 4 }}
{{- end }}
