# The demo that docs/tour.md walks through. `make demo` reads this file too, and runs
# envoy and the services it depends on as plain processes. For that, each of them lists
# its ports and has a command of plain words that starts with the program's name.

x-health: &health
  interval: 2s
  timeout: 2s
  retries: 15

x-limiter: &limiter
  build: {context: ., target: demo}
  command: >-
    ext-limiter serve --rules /etc/ext-limiter --redis redis://redis:6379
    --grpc 0.0.0.0:8081 --http 0.0.0.0:8080 --admin 0.0.0.0:6070
  environment:
    # A published port is not loopback, so changes need a token. This one is no secret: choose your own elsewhere.
    EXT_LIMITER_ADMIN_TOKEN: demo
  expose: ["8081"]
  volumes: ["./envoy/demo/rules:/etc/ext-limiter:ro"]
  read_only: true
  depends_on:
    redis: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, demo, probe, "http://127.0.0.1:8080/healthcheck"]

services:
  envoy:
    image: envoyproxy/envoy:v1.40.2
    # One worker, so that requests alternate between the replicas.
    command: envoy --config-path /etc/envoy/envoy.yaml --concurrency 1 --disable-hot-restart --log-level error
    ports: ["127.0.0.1:10000:10000"]
    expose: ["9901"]
    volumes: ["./envoy/demo/envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    depends_on:
      limiter-1: {condition: service_healthy}
      limiter-2: {condition: service_healthy}
      upstream: {condition: service_healthy}
    healthcheck:
      <<: *health
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/9901 &&
          printf 'GET /ready HTTP/1.1\r\nHost: envoy\r\nConnection: close\r\n\r\n' >&3 &&
          grep -q LIVE <&3

  limiter-1:
    <<: *limiter
    ports: ["127.0.0.1:6071:6070", "127.0.0.1:8091:8080"]

  limiter-2:
    <<: *limiter
    ports: ["127.0.0.1:6072:6070", "127.0.0.1:8092:8080"]

  redis:
    image: redis:7.4.6-alpine
    command: redis-server --bind 0.0.0.0 --port 6379 --protected-mode no --loglevel warning
    ports: ["127.0.0.1:16379:6379"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -u, "redis://127.0.0.1:6379", ping]

  upstream:
    build: {context: ., target: demo}
    command: demo upstream 0.0.0.0:8000
    expose: ["8000"]
    read_only: true
    healthcheck:
      <<: *health
      test: [CMD, demo, probe, "http://127.0.0.1:8000/"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./envoy/monitoring:/etc/prometheus:ro"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/ext-limiter.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./envoy/monitoring/grafana:/etc/grafana/provisioning:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      start_period: 60s
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
