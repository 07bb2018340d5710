# Limits are by the year, so that no window ends during a test.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: headers}
spec:
  parentRefs: [{name: eg}]
  rules:
    - matches: [{path: {value: /headers}}]
      backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: upstream}]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: headers}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: headers}]
  rateLimit:
    global:
      rules:
        - clientSelectors: [{headers: [{name: x-user, type: Distinct}]}]
          limit: {requests: 3, unit: Year}
        - clientSelectors: [{headers: [{name: x-plan, value: free}]}]
          limit: {requests: 2, unit: Year}
        - clientSelectors: [{headers: [{name: x-team, type: Distinct}]}]
          limit: {requests: 1, unit: Year}
          shared: true
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: addresses}
spec:
  parentRefs: [{name: eg}]
  rules:
    - matches: [{path: {value: /addresses}}]
      backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: upstream}]
---
# Envoy Gateway makes a repeated entry of these two rules. envoyproxy/ratelimit then rejects every update.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: addresses}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: addresses}]
  rateLimit:
    global:
      rules:
        - clientSelectors: [{sourceCIDR: {value: 0.0.0.0/0, type: Exact}}]
          limit: {requests: 4, unit: Year}
        - clientSelectors: [{sourceCIDR: {value: 0.0.0.0/0, type: Distinct}}]
          limit: {requests: 2, unit: Year}
