{{- if and .Values.crds.install (not .Values.revisionedNames) }}
{{- .Files.Get "files/istio-crds.yaml" | required "Istio's CRDs are only in the packaged chart: install the one from \"make chart\", or set crds.install=false" }}
{{- end }}
