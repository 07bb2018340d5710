# Names ext-limiter as an ext_authz provider, for ext-authz-policy.yaml.
# Merge meshConfig into the settings that you install Istio with; this is not for kubectl.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    extensionProviders:
      - name: ext-limiter
        envoyExtAuthzGrpc:
          service: ext-limiter.ext-limiter.svc.cluster.local
          port: 8081
          # Longer than any rule's queue. Istio's default is 600s.
          timeout: 1s
          # Without this, an outage of the limiter is a 403 for everyone.
          failOpen: true
