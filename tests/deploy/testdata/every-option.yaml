imagePullSecrets: [{name: registry}]
env: [{name: EXT_LIMITER_LOG_LEVEL, value: debug}]
volumes: [{name: certs, secret: {secretName: certs}}]
volumeMounts: [{name: certs, mountPath: /certs}]
podLabels: {team: edge}
podAnnotations: {owner: edge}
priorityClassName: high
nodeSelector: {pool: edge}
tolerations: [{key: edge, operator: Exists}]
affinity: {nodeAffinity: {}}
exposeHTTP: true
networkPolicy:
  scrapers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
podMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true, labels: {release: prometheus}}
redis:
  passwordSecret: {name: login}
  persistence: {storageClass: fast}
rulesConfigMap: my-rules
