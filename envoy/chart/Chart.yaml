apiVersion: v2
name: ext-limiter
description: Rate limits, concurrency limits and circuit breakers for Envoy, Envoy Gateway and Istio
type: application
version: 0.1.0
# The first with the namespace label that the NetworkPolicy selects by.
kubeVersion: ">=1.22.0-0"
