{{- define "pilotd.validationWebhook" -}}
{{ include "pilotd.webhook" (list . "/validate") }}
rules:
  - apiGroups: [networking.istio.io]
    apiVersions: ["*"]
    resources: [serviceentries, workloadentries, destinationrules, virtualservices, sidecars]
    operations: [CREATE, UPDATE]
  - apiGroups: [security.istio.io]
    apiVersions: ["*"]
    resources: [peerauthentications, authorizationpolicies, requestauthentications]
    operations: [CREATE, UPDATE]
  - apiGroups: [telemetry.istio.io]
    apiVersions: ["*"]
    resources: [telemetries]
    operations: [CREATE, UPDATE]
{{- end }}
{{- if and .Values.validation.enabled (not (include "pilotd.isRemote" .)) }}
{{- $revision := include "pilotd.revision" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "pilotd.clusterWideName" . }}
  labels:
    {{- include "pilotd.labels" . | nindent 4 }}
# These are conditions and not objectSelectors, which would also match an object by the labels that it is losing.
webhooks:
  - name: validate.pilotd.io
    {{- include "pilotd.validationWebhook" . | nindent 4 }}
    # Every revision reads these objects, and only the default one may hold them up.
    failurePolicy: {{ ternary .Values.validation.failurePolicy "Ignore" (eq $revision "default") }}
    matchConditions:
      - name: names-no-revision
        expression: "!has(object.metadata.labels) || !('istio.io/rev' in object.metadata.labels)"
  - name: revision.validate.pilotd.io
    {{- include "pilotd.validationWebhook" . | nindent 4 }}
    failurePolicy: {{ .Values.validation.failurePolicy }}
    matchConditions:
      - name: names-this-revision
        expression: >-
          has(object.metadata.labels) && 'istio.io/rev' in object.metadata.labels &&
          object.metadata.labels['istio.io/rev'] == '{{ $revision }}'
{{- end }}
