# Generated from envoy/chart by `make manifests`. See docs/kubernetes.md.
---
# Source: ext-limiter/templates/rules.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: ext-limiter-rules
  namespace: "ext-limiter"
data:
  gateway.yaml: |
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
