{{- define "pilotd.injectionWebhook" -}}
{{ include "pilotd.webhook" (list . (ternary (print "/inject/cluster/" .Values.clusterID) "/inject" (eq (include "pilotd.isRemote" .) "true"))) }}
# A pod that is to have the agent must not start without it. No other pod waits for pilotd.
failurePolicy: Fail
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
matchConditions:
  - name: has-a-template
    expression: >-
      {{- if .Values.injection.defaultTemplate }}
      (!has(object.metadata.annotations) || !('inject.istio.io/templates' in object.metadata.annotations) ||
      object.metadata.annotations['inject.istio.io/templates'].trim() == '') &&
      !(has(object.spec.hostNetwork) && object.spec.hostNetwork) &&
      !(request.namespace in ['kube-system', 'kube-public', 'kube-node-lease', 'local-path-storage']) ||
      {{- end }}
      has(object.metadata.annotations) &&
      'inject.istio.io/templates' in object.metadata.annotations &&
      object.metadata.annotations['inject.istio.io/templates'].split(',').exists(t, t.trim() in ['sidecar', 'gateway', 'grpc-agent', 'grpc-simple'])
  - name: does-not-opt-out
    expression: >-
      has(object.metadata.labels) && 'sidecar.istio.io/inject' in object.metadata.labels ||
      !has(object.metadata.annotations) || !('sidecar.istio.io/inject' in object.metadata.annotations) ||
      object.metadata.annotations['sidecar.istio.io/inject'].lowerAscii() != 'false'
  # The API server calls webhooks in order of name, so this sees what istiod's has added.
  - name: is-not-injected
    expression: >-
      ![has(object.spec.initContainers) ? object.spec.initContainers : [], has(object.spec.containers) ? object.spec.containers : []].exists(list,
      list.exists(c, c.name in ['istio-proxy', 'grpc-bootstrap-init'] && !(has(c.image) && c.image == 'auto')))
{{- end }}
{{- define "pilotd.notOptedOut" -}}
{key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}
{{- end }}
{{- define "pilotd.unlabelledNamespaces" -}}
matchExpressions:
  - {key: istio-injection, operator: DoesNotExist}
  - {key: istio.io/rev, operator: DoesNotExist}
{{- end }}
{{- $isDefault := eq (include "pilotd.revision" .) "default" }}
{{- /* No istiod answers for the revision "pilotd", so namespaces can move over one at a time. */}}
{{- $revision := ternary "pilotd" .Values.revision $isDefault }}
{{- if .Values.injection.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "pilotd.clusterWideName" . }}
  labels:
    {{- include "pilotd.labels" . | nindent 4 }}
webhooks:
  - name: revision.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    namespaceSelector:
      matchLabels: {istio.io/rev: {{ quote $revision }}}
      matchExpressions:
        - {key: istio-injection, operator: DoesNotExist}
    # pilotd's own pods opt out with this label.
    objectSelector:
      matchExpressions:
        - {{ include "pilotd.notOptedOut" . }}
  - name: pod-revision.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    namespaceSelector:
      {{- include "pilotd.unlabelledNamespaces" . | nindent 6 }}
    objectSelector:
      matchLabels: {istio.io/rev: {{ quote $revision }}}
      matchExpressions:
        - {{ include "pilotd.notOptedOut" . }}
  {{- if $isDefault }}
  - name: namespace.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    namespaceSelector:
      matchLabels: {istio-injection: enabled}
    objectSelector:
      matchExpressions:
        - {{ include "pilotd.notOptedOut" . }}
  - name: pod.inject.pilotd.io
    {{- include "pilotd.injectionWebhook" . | nindent 4 }}
    # What names a revision belongs to that control plane.
    namespaceSelector:
      {{- include "pilotd.unlabelledNamespaces" . | nindent 6 }}
    objectSelector:
      matchExpressions:
        - {key: sidecar.istio.io/inject, operator: In, values: ["true"]}
        - {key: istio.io/rev, operator: DoesNotExist}
  {{- end }}
{{- end }}
