{{- $name := .Release.Name -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels:
        app: {{ $name }}
        app.kubernetes.io/name: ext-limiter
        # A sidecar would add a hop to every request's check.
        sidecar.istio.io/inject: "false"
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        prometheus.io/scrape: {{ not .Values.podMonitor.enabled | quote }}
        prometheus.io/port: "9090"
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # The links' variables would start with EXT_LIMITER_, as the settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: {{ $name }}}
      containers:
        - name: ext-limiter
          image: {{ quote .Values.image }}
          args: [serve]
          env:
            - {name: EXT_LIMITER_RULES, value: /etc/ext-limiter}
            - {name: EXT_LIMITER_REDIS, value: {{ .Values.redis.url | default (printf "redis://%s:6379" (include "ext-limiter.redisName" .)) | quote }}}
            {{- if .Values.redis.passwordSecret.name }}
            - name: EXT_LIMITER_REDIS_PASSWORD
              {{- include "ext-limiter.redisPassword" . | nindent 14 }}
            {{- end }}
            - {name: EXT_LIMITER_METRICS, value: ":9090"}
            - {name: EXT_LIMITER_LOG_FORMAT, value: json}
            # Keeps answering after SIGTERM, until every Envoy has heard that the pod is going.
            - {name: EXT_LIMITER_DRAIN, value: 5s}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          # Many rules can take longer to load than the liveness probe waits.
          startupProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "ext-limiter.restricted" . | nindent 12 }}
          volumeMounts:
            # No subPath: Kubernetes does not update such a mount, so the rules would never reload.
            - {name: rules, mountPath: /etc/ext-limiter, readOnly: true}
            # The state file, which keeps the counts of `share: local` rules when the container restarts.
            - {name: state, mountPath: /var/lib/ext-limiter}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: rules
          configMap: {name: {{ include "ext-limiter.rulesName" . }}}
        - name: state
          emptyDir: {}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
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
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
    {{- if .Values.exposeHTTP }}
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: {{ $name }}}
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
    # List every gateway: one that cannot call admits all its requests.
    - from:
        {{- toYaml .Values.networkPolicy.clients | nindent 8 }}
      ports:
        - port: 8081
        {{- if .Values.exposeHTTP }}
        - port: 8080
        {{- end }}
    - ports:
        - port: 9090
      {{- with .Values.networkPolicy.scrapers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
