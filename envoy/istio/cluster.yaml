# The ingress gateway's connections to ext-limiter, for either filter.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: ext-limiter-cluster
  namespace: istio-system
  annotations:
    # Keeps the cluster where Istio sends a gateway only those that its routes use.
    envoyfilter.istio.io/referenced-services: ext-limiter/ext-limiter.ext-limiter.svc.cluster.local
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    - applyTo: CLUSTER
      match:
        context: GATEWAY
        # Without this, a patch in istio-system applies to the gateways of every namespace.
        proxy: {metadata: {NAMESPACE: istio-system}}
        cluster: {service: ext-limiter.ext-limiter.svc.cluster.local, portNumber: 8081}
      patch:
        operation: MERGE
        value:
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              explicit_http_config:
                # By default, 1000 queued clients leaving at once look like a flood:
                # Envoy drops the connection, and admits all the requests that waited on it.
                http2_protocol_options: {max_outbound_control_frames: 100000, max_outbound_frames: 100000}
