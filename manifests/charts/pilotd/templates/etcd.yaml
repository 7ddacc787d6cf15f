{{- if not (include "pilotd.isRemote" .) }}
{{- $etcd := .Values.etcd.bundled }}
{{- if $etcd.enabled }}
{{- /* Workloads register in one etcd, so a further revision only lets its own pods reach the first release's. */}}
{{- if not .Values.revisionedNames }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "pilotd.metadata" (list . "pilotd-etcd") | nindent 2 }}
spec:
  serviceName: pilotd-etcd
  replicas: 1
  selector:
    matchLabels:
      {{- include "pilotd.etcdSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pilotd.etcdSelector" . | nindent 8 }}
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- include "pilotd.podSecurity" . | nindent 8 }}
      {{- include "pilotd.scheduling" . | nindent 6 }}
      containers:
        - name: etcd
          image: {{ quote $etcd.image }}
          command: [etcd]
          args:
            - --data-dir=/var/lib/etcd/data
            # To Go, this address means every address of both families.
            - --listen-client-urls=http://0.0.0.0:2379
            - --advertise-client-urls=http://pilotd-etcd.{{ .Release.Namespace }}.svc:2379
            - --auto-compaction-retention=1h
          ports:
            - {name: client, containerPort: 2379}
          startupProbe:
            httpGet: {path: /readyz, port: client}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: client}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: client}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $etcd.resources }}
          securityContext:
            {{- include "pilotd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $etcd.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $etcd.storage }}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pilotd.metadata" (list . "pilotd-etcd") | nindent 2 }}
spec:
  {{- include "pilotd.ipFamilies" . | indent 2 }}
  selector:
    {{- include "pilotd.etcdSelector" . | nindent 4 }}
  ports:
    - {name: tcp-client, port: 2379}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pilotd.metadata" (list . (print "pilotd-etcd" (include "pilotd.suffix" .))) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pilotd.etcdSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 2379
      from:
        - podSelector:
            matchLabels:
              {{- include "pilotd.selector" . | nindent 14 }}
        {{- range $etcd.allowFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
