# Rate limits for the HTTPRoute shop. Envoy Gateway sends them to ext-limiter over xDS.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: shop
  namespace: default
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}
  rateLimit:
    global:
      rules:
        # Each tenant. Have your authentication set x-tenant, not the client.
        - clientSelectors:
            - headers: [{name: x-tenant, type: Distinct}]
          limit: {requests: 100, unit: Minute}
        # All requests together, with or without a tenant.
        - limit: {requests: 1000, unit: Second}
