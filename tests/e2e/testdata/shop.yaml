# The route that the policies in envoy/gateway are for.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: eg}]
  rules:
    - backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: upstream}]
      # The tests hold requests for longer than the default allows on a busy machine.
      timeouts: {request: 60s}
