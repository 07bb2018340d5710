# The ingress gateway asks ext-limiter through ext_authz. Use this or ratelimit.yaml:
# with both, every request counts twice.
# This is no AuthorizationPolicy, because Istio denies every request of a gateway that has two CUSTOM providers.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: ext-limiter-ext-authz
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
          # A name of its own, so that settings for the gateway's other ext_authz filter leave this one alone.
          name: ext-limiter
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            transport_api_version: V3
            grpc_service:
              envoy_grpc:
                cluster_name: outbound|8081||ext-limiter.ext-limiter.svc.cluster.local
                # The default is the cluster's name, which is not a valid host.
                authority: ext-limiter.ext-limiter.svc.cluster.local
              # Longer than any rule's queue. Envoy's default is 200 ms.
              timeout: 1s
            # Without this, an outage of the limiter is a 403 for everyone.
            failure_mode_allow: true
            # Without this, Envoy joins a repeated header, and a client gets a fresh count by repeating one.
            encode_raw_headers: true
            # Verified claims, for jwt.CLAIM sources.
            metadata_context_namespaces: [envoy.filters.http.jwt_authn]
