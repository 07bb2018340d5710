# Values for Envoy Gateway's own Helm chart. See docs/kubernetes.md.
global:
  images:
    ratelimit:
      # The whole swap. That chart needs all three parts: a registry, a name and a tag.
      image: registry.example.com/ext-limiter:0.1.0

# If global rate limiting is on already, you have this. Otherwise, name your Redis.
config:
  envoyGateway:
    rateLimit:
      backend:
        type: Redis
        redis:
          url: redis.redis-system.svc.cluster.local:6379
