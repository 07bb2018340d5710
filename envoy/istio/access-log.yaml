# The ingress gateway reports how requests ended, for breakers and concurrency rules.
# This is an EnvoyFilter because the Telemetry API cannot shorten Envoy's flush interval of 1s.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: ext-limiter-access-log
  namespace: istio-system
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    - applyTo: NETWORK_FILTER
      match:
        context: GATEWAY
        # Without this, a patch in istio-system applies to the gateways of every namespace.
        proxy: {metadata: {NAMESPACE: istio-system}}
        listener:
          filterChain:
            filter: {name: envoy.filters.network.http_connection_manager}
      patch:
        # Adds to the access logs that the gateway already has.
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            # A request that stalls holds its slots until one of these ends it. Istio sets neither.
            request_timeout: 30s
            stream_idle_timeout: 60s
            # Signs of life, which keep a long request's slots and show that a probe's response has begun.
            # The gateway's other access logs get these entries too.
            access_log_options: {access_log_flush_interval: 1s}
            access_log:
              - name: envoy.access_loggers.http_grpc
                # Only requests that carry a ticket, from either filter.
                filter:
                  or_filter:
                    filters:
                      - metadata_filter:
                          matcher:
                            filter: envoy.filters.http.ratelimit
                            path: [{key: limiter_ticket}]
                            value: {present_match: true}
                          match_if_key_not_found: false
                      - metadata_filter:
                          matcher:
                            filter: envoy.filters.http.ext_authz
                            path: [{key: limiter_ticket}]
                            value: {present_match: true}
                          match_if_key_not_found: false
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                  common_config:
                    log_name: ext-limiter
                    transport_api_version: V3
                    grpc_service:
                      envoy_grpc:
                        cluster_name: outbound|8081||ext-limiter.ext-limiter.svc.cluster.local
                        authority: ext-limiter.ext-limiter.svc.cluster.local
                    buffer_flush_interval: 0.01s
                  # These tell what the client caused from what the upstream did.
                  additional_request_headers_to_log: [grpc-timeout, upgrade, content-length]
                  additional_response_headers_to_log: [grpc-status]
                  additional_response_trailers_to_log: [grpc-status]
