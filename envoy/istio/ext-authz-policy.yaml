# The ingress gateway asks ext-limiter through ext_authz. Use this or ratelimit.yaml:
# with both, every request counts twice.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: ext-limiter
  namespace: istio-system
spec:
  selector:
    matchLabels: {istio: ingressgateway}
  action: CUSTOM
  provider: {name: ext-limiter}
  # Every request.
  rules: [{}]
