# Envoy asks ext-limiter through its rate limit filter, and reports outcomes in its access log.
# Envoy builds the descriptors. See docs/envoy.md.
# The rules trust x-tenant and x-priority: have your authentication set them, not the client.

admin:
  address: {socket_address: {address: 127.0.0.1, port_value: 9901}}

static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: shop
                # Also drops a client's x-envoy-* headers, with which it could force timeouts and open a breaker.
                use_remote_address: true
                normalize_path: true
                merge_slashes: true
                # A request that stalls holds its slots until one of these ends it.
                request_timeout: 30s
                stream_idle_timeout: 60s
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: upstream, timeout: 15s}
                      # Envoy ignores a hits_addend here. For costs, see docs/envoy.md.
                      rate_limits:
                        # Rules see limiter.path as path, in one spelling: otherwise %3A for : would dodge them.
                        - actions:
                            - extension:
                                name: envoy.rate_limit_descriptors.expr
                                typed_config:
                                  "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                                  descriptor_key: limiter.path
                                  text: request.url_path
                        - actions: [{request_headers: {descriptor_key: tenant, header_name: x-tenant}}]
                        # A missing header drops its descriptor, so those requests get one of their own.
                        - actions: [{header_value_match: {descriptor_key: tenant, descriptor_value: anonymous, expect_match: false, headers: [{name: x-tenant, present_match: true}]}}]
                        - actions: [{request_headers: {descriptor_key: limiter.priority, header_name: x-priority}}]
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: shop
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: limiter}}
                      # Longer than any rule's queue. Envoy's default is 20 ms.
                      timeout: 1s
                      failure_mode_deny: false
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                # The filter answers every refusal with 429. This makes an open breaker's a 503.
                local_reply_config:
                  mappers:
                    - status_code: 503
                      filter:
                        metadata_filter:
                          matcher:
                            filter: envoy.filters.http.ratelimit
                            path: [{key: limiter_refused}]
                            value: {string_match: {exact: degrade}}
                          match_if_key_not_found: false
                # Signs of life, which keep a long request's slots and show that a probe's response has begun.
                access_log_options: {access_log_flush_interval: 1s}
                # Outcomes, for breakers and concurrency rules.
                access_log:
                  - name: envoy.access_loggers.http_grpc
                    # Only requests that carry a ticket.
                    filter:
                      metadata_filter:
                        matcher:
                          filter: envoy.filters.http.ratelimit
                          path: [{key: limiter_ticket}]
                          value: {present_match: true}
                        match_if_key_not_found: false
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                      common_config:
                        log_name: ext-limiter
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: limiter_outcomes}}
                        # A slot is free only once its entry arrives. Envoy's default is 1s.
                        buffer_flush_interval: 0.01s
                      # These tell what the client caused from what the upstream did.
                      additional_request_headers_to_log: [grpc-timeout, upgrade, content-length]
                      additional_response_headers_to_log: [grpc-status]
                      additional_response_trailers_to_log: [grpc-status]

  clusters:
    - name: upstream
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          # Fixed, or a client could choose a protocol that the upstream lacks, and open its breaker.
          # For a gRPC upstream, write http2_protocol_options.
          explicit_http_config: {http_protocol_options: {}}
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}

    - name: limiter
      # Each queued request is an open call. Past the default of 1024, Envoy admits requests unchecked.
      circuit_breakers:
        thresholds: [{max_requests: 100000, max_pending_requests: 100000}]
      # Steers around a replica that is stopping, before it closes its port.
      health_checks: [{grpc_health_check: {}, timeout: 1s, interval: 0.5s, no_traffic_interval: 0.5s, unhealthy_threshold: 1, healthy_threshold: 1}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            # By default, 1000 clients leaving at once make Envoy drop the connection, and admit all who still wait.
            http2_protocol_options: {max_outbound_control_frames: 100000, max_outbound_frames: 100000}
      load_assignment:
        cluster_name: limiter
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}

    # The same service on a connection of its own, so that outcomes never wait behind checks.
    - name: limiter_outcomes
      health_checks: [{grpc_health_check: {}, timeout: 1s, interval: 0.5s, no_traffic_interval: 0.5s, unhealthy_threshold: 1, healthy_threshold: 1}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: limiter_outcomes
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
