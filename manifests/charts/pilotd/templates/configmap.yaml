apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pilotd.metadata" (list . "pilotd") | nindent 2 }}
data:
  mesh: |
    {{- mergeOverwrite (dict "rootNamespace" .Release.Namespace) .Values.meshConfig | toYaml | nindent 4 }}
