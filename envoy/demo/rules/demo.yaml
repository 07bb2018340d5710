# The rules of docs/tour.md. Edit them while the demo runs: both replicas reload.
domain: demo

descriptors:
  - key: user
    flow:
      - {name: per-user, limit: 4, per: 1m}

  - key: path
    value: /paced
    flow:
      - {name: paced, limit: 2, queue: 3s}

  - key: path
    value: /warm
    flow:
      - {name: warming, limit: 15, warm_up: 4s, queue: 3s}

  - key: path
    value: /flaky
    degrade:
      - {name: failing, error_count: 3, window: 1m, open_for: 5s}

  - key: path
    value: /slow
    degrade:
      - {name: lagging, slow_ratio: 0.5, slow_after: 500ms, min_requests: 3, window: 1m, open_for: 5s}
