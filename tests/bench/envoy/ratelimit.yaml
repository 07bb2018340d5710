- name: envoy.filters.http.ratelimit
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
    domain: bench
    rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: limiter}}}
    timeout: 2s
    # So that a failed call fails the row.
    failure_mode_deny: true
