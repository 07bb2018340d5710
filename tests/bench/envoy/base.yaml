# Envoy with one limiting filter, or none. The fault filter answers in place of an
# upstream, since the rate limit filter skips routes that have no cluster.
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: $LISTENER}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: bench
                route_config:
                  virtual_hosts:
                    - name: bench
                      domains: ["*"]
                      routes: [{match: {prefix: /}, route: {cluster: upstream}}]
                      rate_limits: [{actions: [{request_headers: {descriptor_key: user, header_name: x-user-id}}]}]
                http_filters:
                  $FILTER
                  - name: envoy.filters.http.fault
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
                      abort: {http_status: 200, percentage: {numerator: 100}}
                  - name: envoy.filters.http.router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}

  clusters:
    - name: upstream

    - name: limiter
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: limiter
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $LIMITER}}}}]}]
