# For Envoy Gateway's own chart. The image is all that differs from running envoyproxy/ratelimit.
global:
  images:
    envoyGateway: {image: "localhost/envoy-gateway:e2e", pullPolicy: Never}
    ratelimit: {image: "localhost/ext-limiter:e2e"}
# A webhook for pods, of which the API server has none.
topologyInjector: {enabled: false}
config:
  envoyGateway:
    extensionApis: {enableBackend: true}
    # A restart does not wait for the old lease to run out.
    provider: {kubernetes: {leaderElection: {disable: true}}}
    rateLimit:
      backend: {type: Redis, redis: {url: "counts.default:6379"}}
      # A busy machine makes no call late, and a call that fails shows as a 500.
      timeout: 20s
      failClosed: true
