# Example rules. They work with each Envoy config in the folder above; quota.yaml enforces only the rates.
domain: shop

descriptors:
  # Each tenant has a limit and a breaker of its own.
  - key: tenant
    flow:
      - {limit: 100, per: 10s}
      # So that no one tenant can take all the slots of checkout.
      - {concurrency: 20}
    degrade:
      - {error_ratio: 0.5, open_for: 10s}

  - key: path
    value: /login
    rate_limit: {unit: minute, requests_per_unit: 5}

  - key: path
    value: /checkout*
    resource: checkout

resources:
  checkout:
    flow:
      # Evenly spaced. The queue must be shorter than Envoy's timeout for the check.
      - {limit: 200, warm_up: 10s, queue: 500ms}
      - {concurrency: 50}
    degrade:
      - {slow_ratio: 0.5, slow_after: 500ms}

system:
  flow:
    # The last tenth is for priority requests.
    - {limit: 5000, reserve: 0.1}

# For ext_authz and ext_proc: the descriptors that ratelimit.yaml has Envoy build.
authz:
  descriptors:
    - [path]
    - [{key: tenant, from: header.x-tenant, default: anonymous}]
    - [{key: limiter.priority, from: header.x-priority, default: "false"}]
