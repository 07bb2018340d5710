# Generated from envoy/chart by `make manifests`. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ext-limiter
---
# Source: ext-limiter/templates/ext-limiter.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ext-limiter
  namespace: "ext-limiter"
spec:
  podSelector:
    matchLabels: {app: ext-limiter}
  ingress:
    # List every gateway: one that cannot call admits all its requests.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: istio-system
          podSelector:
            matchLabels:
              istio: ingressgateway
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: envoy-gateway-system
          podSelector:
            matchLabels:
              app.kubernetes.io/name: envoy
      ports:
        - port: 8081
    - ports:
        - port: 9090
---
# Source: ext-limiter/templates/ext-limiter.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ext-limiter
  namespace: "ext-limiter"
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ext-limiter}
---
# Source: ext-limiter/templates/ext-limiter.yaml
apiVersion: v1
kind: Service
metadata:
  name: ext-limiter
  namespace: "ext-limiter"
spec:
  selector: {app: ext-limiter}
  ports:
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
---
# Source: ext-limiter/templates/ext-limiter.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ext-limiter
  namespace: "ext-limiter"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: ext-limiter}
  template:
    metadata:
      labels:
        app: ext-limiter
        app.kubernetes.io/name: ext-limiter
        # A sidecar would add a hop to every request's check.
        sidecar.istio.io/inject: "false"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      # The links' variables would start with EXT_LIMITER_, as the settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: ext-limiter}
      containers:
        - name: ext-limiter
          image: "ext-limiter:0.1.0"
          args: [serve]
          env:
            - {name: EXT_LIMITER_RULES, value: /etc/ext-limiter}
            - {name: EXT_LIMITER_REDIS, value: "redis://redis:6379"}
            - {name: EXT_LIMITER_METRICS, value: ":9090"}
            - {name: EXT_LIMITER_LOG_FORMAT, value: json}
            # Keeps answering after SIGTERM, until every Envoy has heard that the pod is going.
            - {name: EXT_LIMITER_DRAIN, value: 5s}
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
            limits:
              memory: 1Gi
            requests:
              cpu: 500m
              memory: 1Gi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: Kubernetes does not update such a mount, so the rules would never reload.
            - {name: rules, mountPath: /etc/ext-limiter, readOnly: true}
            # The state file, which keeps the counts of `share: local` rules when the container restarts.
            - {name: state, mountPath: /var/lib/ext-limiter}
      volumes:
        - name: rules
          configMap: {name: ext-limiter-rules}
        - name: state
          emptyDir: {}
