{{- if not (include "pilotd.isRemote" .) }}
{{- $etcd := .Values.etcd }}
{{- if and $etcd.bundled.enabled $etcd.endpoints }}
{{- fail "set etcd.endpoints or etcd.bundled.enabled, not both" }}
{{- end }}
{{- if and (or $etcd.caSecret $etcd.clientSecret $etcd.userSecret) (not $etcd.endpoints) }}
{{- fail "etcd's Secrets need etcd.endpoints" }}
{{- end }}
{{- $ca := .Values.externalCA | default dict }}
{{- if and $ca.address (not $ca.tlsSecret) }}
{{- fail "externalCA.address needs externalCA.tlsSecret, the Secret with pilotd's own certificate" }}
{{- end }}
{{- if and $ca.tlsSecret (not $ca.address) }}
{{- fail "externalCA.tlsSecret needs externalCA.address" }}
{{- end }}
{{- range list "app" "app.kubernetes.io/name" "app.kubernetes.io/component" "sidecar.istio.io/inject" }}
{{- if hasKey ($.Values.podLabels | default dict) . }}
{{- fail (printf "podLabels may not have %s, which the chart sets" .) }}
{{- end }}
{{- end }}
{{- range .Values.env }}
{{- if has .name (list "POD_NAME" "REVISION" "ETCD_USER") }}
{{- fail (printf "env may not have %s, which the chart sets" .name) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pilotd.metadata" (list . (include "pilotd.deploymentName" .)) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # The API server and the nodes learn of a ready replica a little late, so Helm's --wait and a rollout allow for that.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "pilotd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pilotd.selector" . | nindent 8 }}
        {{- /* Without istio=pilot or istio.io/rev, no Service of a real istiod selects these pods. */}}
        {{- include "pilotd.appLabel" . | nindent 8 }}
        sidecar.istio.io/inject: "false"
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- mergeOverwrite (dict "prometheus.io/scrape" "true" "prometheus.io/port" "15014") .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "pilotd.name" . }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDrainSeconds 15 }}
      securityContext:
        {{- include "pilotd.podSecurity" . | nindent 8 }}
      {{- include "pilotd.scheduling" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "pilotd.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        {{- /* Istio's dashboards select this name. */}}
        - name: discovery
          image: {{ include "pilotd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - discovery
            - --namespace={{ .Release.Namespace }}
            - --clusterID={{ .Values.clusterID }}
            - --domain={{ .Values.domain }}
            {{- with .Values.revision }}
            - --revision={{ . }}
            {{- end }}
            {{- if .Values.replaceForeignRoots }}
            - --replaceForeignRoots
            {{- end }}
            - --meshConfig=/etc/istio/config/mesh
            - --networksConfig=/etc/istio/config/meshNetworks
            {{- with $ca.address }}
            - {{ print "--caAddress=" . | quote }}
            - --tlsCertFile=/etc/external-ca/tls/tls.crt
            - --tlsKeyFile=/etc/external-ca/tls/tls.key
            - --caCertFile=/etc/external-ca/root/root-cert.pem
            {{- end }}
            {{- if .Values.autoRegister }}
            - --autoRegister
            {{- end }}
            - --grpcAddr={{ if .Values.plaintext }}:15010{{ end }}
            - --secureGRPCAddr=:15012
            - --httpAddr=:8080
            - --monitoringAddr=:15014
            {{- if include "pilotd.hasWebhooks" . }}
            - --httpsAddr=:15017
            - --webhookConfigName={{ include "pilotd.clusterWideName" . }}
            {{- with .Values.injection.defaultTemplate }}
            - --defaultTemplate={{ . }}
            {{- end }}
            {{- if .Values.injection.cni }}
            - --cni
            {{- end }}
            {{- else }}
            - --httpsAddr=
            {{- end }}
            {{- /* The discovery address also puts a revision's Service in the certificate. */}}
            {{- if or (include "pilotd.hasWebhooks" .) (.Values.gateways).enabled .Values.revisionedNames }}
            - {{ print "--agentImage=" (include "pilotd.image" .) | quote }}
            - --discoveryAddress={{ include "pilotd.discoveryAddress" . }}
            {{- with .Values.injection.envoyImage }}
            - {{ print "--envoyImage=" . | quote }}
            {{- end }}
            {{- end }}
            - --manageGateways={{ (.Values.gateways).enabled | default false }}
            {{- with (.Values.gateways).takeClass }}
            - {{ print "--takeGatewayClass=" . | quote }}
            {{- end }}
            {{- with .Values.repair }}
            - --repair={{ . }}
            {{- end }}
            {{- if not (include "pilotd.writesFindings" .) }}
            - --writeFindings=false
            {{- end }}
            {{- if .Values.loadReports }}
            - --loadReports
            {{- end }}
            - --shutdownDrain={{ .Values.shutdownDrainSeconds }}s
            - --keepaliveMaxServerConnectionAge={{ .Values.maxConnectionAge }}
            - --logLevel={{ .Values.logLevel }}
            {{- with .Values.servingNames }}
            - {{ print "--servingNames=" (join "," .) | quote }}
            {{- end }}
            {{- if $etcd.bundled.enabled }}
            - --etcdEndpoints=http://pilotd-etcd.{{ .Release.Namespace }}.svc:2379
            {{- end }}
            {{- with $etcd.endpoints }}
            - {{ print "--etcdEndpoints=" (join "," .) | quote }}
            {{- end }}
            {{- if $etcd.caSecret }}
            - --etcdCAFile=/etc/etcd/ca/ca.crt
            {{- end }}
            {{- if $etcd.clientSecret }}
            - --etcdCertFile=/etc/etcd/client/tls.crt
            - --etcdKeyFile=/etc/etcd/client/tls.key
            {{- end }}
            {{- if $etcd.userSecret }}
            - --etcdUser=$(ETCD_USER)
            - --etcdPasswordFile=/etc/etcd/user/password
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          {{- if .Values.revisionedNames }}
            {{- /* By this, issue-cert finds the release's ConfigMap. */}}
            - {name: REVISION, value: {{ quote .Values.revision }}}
          {{- end }}
          {{- with $etcd.userSecret }}
            - name: ETCD_USER
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
          {{- end }}
          {{- range .Values.env }}
            - {{ toJson . }}
          {{- end }}
          ports:
            {{- if .Values.plaintext }}
            - {name: grpc-xds, containerPort: 15010}
            {{- end }}
            - {name: tls-xds, containerPort: 15012}
            {{- if include "pilotd.hasWebhooks" . }}
            - {name: https-webhooks, containerPort: 15017}
            {{- end }}
            - {name: http-monitoring, containerPort: 15014}
            - {name: http-probes, containerPort: 8080}
          # A slow first listing keeps a replica unready. It never gets it restarted.
          startupProbe:
            httpGet: {path: /livez, port: http-probes}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /ready, port: http-probes}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http-probes}
            timeoutSeconds: 5
            failureThreshold: 6
          # Callers keep arriving until every node has seen the pod leave the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "pilotd.containerSecurity" . | nindent 12 }}
          {{- $secrets := dict "ca" $etcd.caSecret "client" $etcd.clientSecret "user" $etcd.userSecret }}
          volumeMounts:
            - {name: mesh, mountPath: /etc/istio/config, readOnly: true}
            {{- range $use, $secret := $secrets }}
            {{- if $secret }}
            - {name: etcd-{{ $use }}, mountPath: /etc/etcd/{{ $use }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- if $ca.address }}
            - {name: external-ca-tls, mountPath: /etc/external-ca/tls, readOnly: true}
            - {name: external-ca-root, mountPath: /etc/external-ca/root, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: mesh
          configMap: {name: {{ include "pilotd.name" . }}}
        {{- range $use, $secret := $secrets }}
        {{- if $secret }}
        - name: etcd-{{ $use }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
        {{- if $ca.address }}
        - name: external-ca-tls
          secret: {secretName: {{ quote $ca.tlsSecret }}}
        - name: external-ca-root
          configMap:
            name: {{ $ca.rootConfigMap | default "istio-ca-root-cert" | quote }}
            items: [{key: root-cert.pem, path: root-cert.pem}]
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
