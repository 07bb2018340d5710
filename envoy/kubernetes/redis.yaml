# Generated from envoy/chart by `make manifests`. See docs/kubernetes.md.
---
# Source: ext-limiter/templates/redis.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
  namespace: "ext-limiter"
spec:
  podSelector:
    matchLabels: {app: redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: ext-limiter}
---
# Source: ext-limiter/templates/redis.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: redis
  namespace: "ext-limiter"
  annotations:
    # Spent quotas outlast `helm uninstall`.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
---
# Source: ext-limiter/templates/redis.yaml
apiVersion: v1
kind: Service
metadata:
  name: redis
  namespace: "ext-limiter"
spec:
  selector: {app: redis}
  ports:
    - {name: tcp-redis, port: 6379, targetPort: redis}
---
# Source: ext-limiter/templates/redis.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
  namespace: "ext-limiter"
spec:
  replicas: 1
  # Two at once would split the counts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels:
        app: redis
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      # Lets Redis write to its volume.
      securityContext: {fsGroup: 999}
      containers:
        - name: redis
          image: "redis:7.4.6-alpine"
          args:
            - --save
            - ""
            - --appendonly
            - "yes"
            - --maxmemory
            - "384mb"
            - --maxmemory-policy
            - noeviction
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            runAsUser: 999
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: redis}

