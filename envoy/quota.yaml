# Experimental. Envoy enforces each tenant's share of the limits itself, and makes no call for a request.
# It is for a bounded set of busy keys. See docs/quotas.md.
# The rules trust x-tenant: have your authentication set it, not the client.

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
                use_remote_address: true
                normalize_path: true
                merge_slashes: true
                request_timeout: 30s
                stream_idle_timeout: 60s
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: upstream, timeout: 15s}
                http_filters:
                  - name: envoy.filters.http.rate_limit_quota
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaFilterConfig
                      domain: shop
                      rlqs_server: {envoy_grpc: {cluster_name: limiter}}
                      bucket_matchers:
                        matcher_list:
                          matchers:
                            - predicate:
                                single_predicate:
                                  input: &tenant
                                    name: tenant
                                    typed_config:
                                      "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                      header_name: x-tenant
                                  # Guard every value of an id. One that is empty, or not UTF-8, cannot be limited.
                                  value_match: {safe_regex: {google_re2: {}, regex: "[!-~]{1,64}"}}
                              on_match:
                                action:
                                  name: tenant
                                  typed_config:
                                    "@type": &settings type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaBucketSettings
                                    # Required, although Envoy 1.40 reports every 5 s whatever it says.
                                    reporting_interval: 5s
                                    # The id is the descriptor. Number several keys to order them: 1.tenant, 2.path.
                                    bucket_id_builder: {bucket_id_builder: {tenant: {custom_value: *tenant}}}
                                    # Never a token_bucket here: it crashes Envoy 1.40.
                                    no_assignment_behavior: {fallback_rate_limit: {blanket_rule: ALLOW_ALL}}
                        # Without this, a request with no valid x-tenant would pass unlimited and unreported.
                        on_no_match:
                          action:
                            name: anonymous
                            typed_config:
                              "@type": *settings
                              reporting_interval: 5s
                              bucket_id_builder: {bucket_id_builder: {tenant: {string_value: anonymous}}}
                              no_assignment_behavior: {fallback_rate_limit: {blanket_rule: ALLOW_ALL}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}

    - name: limiter
      # Envoy tries to open a lost stream only once in 5 s, so that attempt must reach a live replica.
      health_checks: [{grpc_health_check: {}, timeout: 1s, interval: 0.5s, no_traffic_interval: 0.5s, unhealthy_threshold: 1, healthy_threshold: 1}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            # The stream lasts for ever. Pings end it if its replica has vanished.
            http2_protocol_options: {connection_keepalive: {interval: 5s, timeout: 5s}}
      load_assignment:
        cluster_name: limiter
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
