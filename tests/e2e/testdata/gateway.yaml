# A Gateway, the tests' upstream, and a Redis for the rate limit service.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: eg}
spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: eg}
spec:
  gatewayClassName: eg
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: Backend
metadata: {name: upstream}
spec:
  endpoints: [{ip: {address: 10.96.1.1, port: 8000}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: redis-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis, namespace: redis-system}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      containers: [{name: redis, image: redis}]
---
apiVersion: v1
kind: Service
metadata: {name: redis, namespace: redis-system}
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6379}]
