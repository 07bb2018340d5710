# The ingress gateway asks ext-limiter through Envoy's rate limit filter. See docs/kubernetes.md.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: ext-limiter-ratelimit
  namespace: istio-system
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        # Without this, a patch in istio-system applies to the gateways of every namespace.
        proxy: {metadata: {NAMESPACE: istio-system}}
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: {name: envoy.filters.http.router}
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: gateway
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc:
                  cluster_name: outbound|8081||ext-limiter.ext-limiter.svc.cluster.local
                  # The default is the cluster's name, which is not a valid host.
                  authority: ext-limiter.ext-limiter.svc.cluster.local
            # Longer than any rule's queue. Envoy's default is 20 ms.
            timeout: 1s
            failure_mode_deny: false
            enable_x_ratelimit_headers: DRAFT_VERSION_03

    # The descriptors, for every host.
    - applyTo: VIRTUAL_HOST
      match:
        context: GATEWAY
        proxy: {metadata: {NAMESPACE: istio-system}}
      patch:
        operation: MERGE
        value:
          rate_limits:
            - actions: [{remote_address: {}}]
            # Rules see limiter.path as path, in one spelling: otherwise // or %3A would dodge them.
            - actions:
                - extension:
                    name: envoy.rate_limit_descriptors.expr
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: limiter.path
                      text: request.url_path

    # The filter answers every refusal with 429. This makes an open breaker's a 503.
    - applyTo: NETWORK_FILTER
      match:
        context: GATEWAY
        proxy: {metadata: {NAMESPACE: istio-system}}
        listener:
          filterChain:
            filter: {name: envoy.filters.network.http_connection_manager}
      patch:
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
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
