{{- if not .Values.redis.url -}}
{{- $name := include "ext-limiter.redisName" . -}}
{{- $redis := .Values.redis -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  replicas: 1
  # Two at once would split the counts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels:
        app: {{ $name }}
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # Lets Redis write to its volume.
      securityContext: {fsGroup: 999}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          args:
            - --save
            - ""
            - --appendonly
            - {{ ternary "yes" "no" $redis.persistence.enabled | quote }}
            - --maxmemory
            - {{ quote $redis.maxMemory }}
            - --maxmemory-policy
            - noeviction
          {{- if $redis.passwordSecret.name }}
            - --requirepass
            - $(PASSWORD)
          env:
            - name: PASSWORD
              {{- include "ext-limiter.redisPassword" . | nindent 14 }}
          {{- end }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            {{- toYaml $redis.resources | nindent 12 }}
          securityContext:
            runAsUser: 999
            {{- include "ext-limiter.restricted" . | nindent 12 }}
          {{- if $redis.persistence.enabled }}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ $name }}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations:
    # Spent quotas outlast `helm uninstall`.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $redis.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $redis.persistence.size }}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  selector: {app: {{ $name }}}
  ports:
    - {name: tcp-redis, port: 6379, targetPort: redis}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  podSelector:
    matchLabels: {app: {{ $name }}}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: {{ .Release.Name }}}
{{- end }}
{{- end }}
