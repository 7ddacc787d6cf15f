{{- define "pilotd.injectionWebhook" -}}
{{ include "pilotd.webhook" (list . "/inject") }}
# A pod that asks for the agent cannot work without it. No other pod waits for pilotd.
failurePolicy: Fail
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
matchConditions:
  - name: asks-for-a-grpc-template
    expression: >-
      has(object.metadata.annotations) &&
      'inject.istio.io/templates' in object.metadata.annotations &&
      object.metadata.annotations['inject.istio.io/templates'].split(',').exists(t, t.trim() in ['grpc-agent', 'grpc-simple'])
{{- end }}
{{- if .Values.injection.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "pilotd.clusterWideName" . }}
  labels:
    {{- include "pilotd.labels" . | nindent 4 }}
webhooks:
  - name: namespace.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    namespaceSelector:
      matchLabels: {istio-injection: enabled}
    # pilotd's own pods opt out with this label.
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}
  # No istiod answers for this revision, so namespaces can move over one at a time.
  - name: revision.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    namespaceSelector:
      matchLabels: {istio.io/rev: pilotd}
      matchExpressions:
        - {key: istio-injection, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}
  - name: pod.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    # What names a revision belongs to that istiod.
    namespaceSelector:
      matchExpressions:
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: In, values: ["true"]}
        - {key: istio.io/rev, operator: DoesNotExist}
{{- end }}
