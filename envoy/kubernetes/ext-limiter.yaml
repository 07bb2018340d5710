# Two replicas of ext-limiter. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ext-limiter
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ext-limiter
  namespace: ext-limiter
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
        # A sidecar would add a hop to every request's check.
        sidecar.istio.io/inject: "false"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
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
          # Build the Dockerfile, push the image, and name it here.
          image: ext-limiter:0.1.0
          args: [serve]
          env:
            - {name: EXT_LIMITER_RULES, value: /etc/ext-limiter}
            - {name: EXT_LIMITER_REDIS, value: "redis://redis:6379"}
            - {name: EXT_LIMITER_LOG_FORMAT, value: json}
            # Keeps answering after SIGTERM, until every Envoy has heard that the pod is going.
            - {name: EXT_LIMITER_DRAIN, value: 5s}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: a throttled replica answers late, and Envoy then admits the request.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: Kubernetes does not update such a mount, so the rules would never reload.
            - {name: rules, mountPath: /etc/ext-limiter, readOnly: true}
      volumes:
        - name: rules
          configMap: {name: ext-limiter-rules}
---
apiVersion: v1
kind: Service
metadata:
  name: ext-limiter
  namespace: ext-limiter
spec:
  selector: {app: ext-limiter}
  # The HTTP port is left out: its /json can spend and refund, and Prometheus scrapes the pods.
  ports:
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ext-limiter
  namespace: ext-limiter
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ext-limiter}
