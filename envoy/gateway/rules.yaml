# The rules for ext-proc.yaml. This is a rule file for ext-limiter, not for kubectl.
domain: shop

descriptors:
  # So that no one tenant can take all the slots of checkout.
  - key: tenant
    flow:
      - {name: per-tenant, concurrency: 20}

  - key: path
    value: /checkout*
    resource: checkout

resources:
  checkout:
    flow:
      - {concurrency: 50}
    degrade:
      - {error_ratio: 0.5, open_for: 10s}

# The policy cannot name a domain. With no hosts here, this one takes every request.
authz:
  descriptors:
    - [path]
    - [{key: tenant, from: header.x-tenant, default: anonymous}]
