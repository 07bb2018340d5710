# See docs/kubernetes.md. After a change in this folder, run `make manifests`.

# Build the Dockerfile, push the image, and name it here.
image: ext-limiter:0.1.0
imagePullSecrets: []
replicas: 2

# No CPU limit: a throttled replica answers late, and Envoy then admits the request.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 1Gi}

# Further variables, as in a container. Every flag of `ext-limiter serve` has one.
env: []
# For further files, such as certificates.
volumes: []
volumeMounts: []

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Adds the HTTP port to the Service, for /check and /json. Both can spend and refund.
exposeHTTP: false

networkPolicy:
  enabled: true
  # Who may call the limiter. List every gateway: one that cannot call admits all its requests.
  clients:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: istio-system}
      podSelector:
        matchLabels: {istio: ingressgateway}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: envoy-gateway-system}
      podSelector:
        matchLabels: {app.kubernetes.io/name: envoy}
  # Who may read the metrics port. An empty list means everyone.
  scrapers: []

# Both need the Prometheus Operator. Give them the labels that your Prometheus selects by.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

redis:
  # The URL of your own Redis, with no password. Without one, the chart runs a Redis.
  url: ""
  # A Secret that holds the password as it is, for your Redis or the chart's.
  passwordSecret:
    name: ""
    key: password

  # The rest is for the chart's Redis. Its name defaults to RELEASE-redis.
  name: ""
  image: redis:7.4.6-alpine
  maxMemory: 384mb
  # Redis can need twice maxMemory while it rewrites its log.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}
  persistence:
    enabled: true
    size: 2Gi
    # Empty means the cluster's default class.
    storageClass: ""

# A ConfigMap of your own that holds the rule files, in place of `rules`.
rulesConfigMap: ""

# The text of a rule file, as from `--set-file rules=FILE`. Separate domains with `---`.
# Edits reload without a restart. This example is for the gateway that envoy/istio configures.
rules: |
  domain: gateway

  descriptors:
    - key: remote_address
      flow:
        - {name: per-client, limit: 100}

    - key: path
      value: /export
      flow:
        - {name: exports, limit: 5, per: 1m}

    - key: path
      value: /checkout*
      resource: checkout

  resources:
    checkout:
      flow:
        - {limit: 200, queue: 500ms}
      degrade:
        - {error_ratio: 0.5, open_for: 10s}

  # For ext_authz. With the rate limit filter, Envoy builds the same descriptors.
  authz:
    descriptors:
      - [remote_address]
      - [path]
