# What the tests add to envoy/gateway/values.yaml.
global:
  images:
    envoyGateway: {image: "localhost/envoy-gateway:e2e", pullPolicy: Never}
# A webhook for pods, of which the API server has none.
topologyInjector: {enabled: false}
config:
  envoyGateway:
    extensionApis: {enableBackend: true}
    # A restart does not wait for the old lease to run out.
    provider: {kubernetes: {leaderElection: {disable: true}}}
    rateLimit:
      # A busy machine makes no call late, and a call that fails shows as a 500.
      timeout: 20s
      failClosed: true
