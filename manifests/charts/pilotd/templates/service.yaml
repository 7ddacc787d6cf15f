{{- if not (include "pilotd.isRemote" .) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "pilotd.metadata" (list . (include "pilotd.serviceName" .)) | nindent 2 }}
    {{- include "pilotd.component" . | nindent 4 }}
    {{- include "pilotd.appLabel" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- include "pilotd.ipFamilies" . | indent 2 }}
  selector:
    {{- include "pilotd.selector" . | nindent 4 }}
  ports:
    {{- if .Values.plaintext }}
    - {name: grpc-xds, port: 15010}
    {{- end }}
    - {name: https-dns, port: 15012}
    {{- if include "pilotd.hasWebhooks" . }}
    - {name: https-webhook, port: 443, targetPort: 15017}
    {{- end }}
    - {name: http-monitoring, port: 15014}
{{- end }}
