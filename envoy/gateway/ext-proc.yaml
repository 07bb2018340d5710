# Breakers and concurrency limits for the HTTPRoute shop, which a BackendTrafficPolicy cannot express.
# Envoy asks the ext-limiter that envoy/chart installs with rules.yaml. See docs/kubernetes.md.
---
# Envoy Gateway hides x-envoy-upstream-service-time by default, and breakers then miss slow answers to requests
# with a body. Clients see that header too. If your Gateway has a ClientTrafficPolicy, add the setting there.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: envoy-headers
  namespace: default
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: eg}
  headers: {enableEnvoyHeaders: true}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: shop
  namespace: default
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  extProc:
    - backendRefs:
        - {name: ext-limiter, namespace: ext-limiter, port: 8081}
      backendSettings:
        # Each request in flight is an open stream. Past the default of 1024, Envoy admits requests unchecked.
        circuitBreaker: {maxParallelRequests: 100000, maxPendingRequests: 100000}
      # The policy cannot tell the limiter its timeout, and the limiter assumes this one.
      messageTimeout: 200ms
      # Without this, an outage of the limiter is a 500 for everyone.
      failOpen: true
      processingMode:
        request:
          attributes: [source.address]
        response:
          # These tell what the client caused from what the upstream did.
          attributes: [response.flags, response.code_details, upstream.request_attempt_count]
          # Holds the slot until the response ends. Without it, the slot is free when the response begins.
          body: Streamed
---
# Lets the policy name a Service in another namespace.
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata:
  name: ext-limiter
  namespace: ext-limiter
spec:
  from:
    - {group: gateway.envoyproxy.io, kind: EnvoyExtensionPolicy, namespace: default}
  to:
    - {group: "", kind: Service, name: ext-limiter}
