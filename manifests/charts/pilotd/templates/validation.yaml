{{- if .Values.validation.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "pilotd.clusterWideName" . }}
  labels:
    {{- include "pilotd.labels" . | nindent 4 }}
webhooks:
  - name: validate.pilotd.io
    {{- include "pilotd.webhook" (list . "/validate") | nindent 4 }}
    failurePolicy: {{ .Values.validation.failurePolicy }}
    rules:
      - apiGroups: [networking.istio.io]
        apiVersions: ["*"]
        resources: [serviceentries, workloadentries, destinationrules, virtualservices, sidecars]
        operations: [CREATE, UPDATE]
      - apiGroups: [security.istio.io]
        apiVersions: ["*"]
        resources: [peerauthentications, authorizationpolicies, requestauthentications]
        operations: [CREATE, UPDATE]
{{- end }}
