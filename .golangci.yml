version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # A request flows one way: envoyapi, descriptors, engine, ledger.
    depguard:
      rules:
        ledger:
          files: ["**/engine/ledger/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        engine:
          files: ["**/engine/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ext-limiter/ext-limiter/engine/ledger]
        mirror:
          files: ["**/engine/mirror/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ext-limiter/ext-limiter/engine/ledger, github.com/redis/go-redis/v9]
        descriptors:
          files: ["**/descriptors/**", "!**/descriptors/xds/*.go", "!$test"]
          deny:
            - {pkg: github.com/ext-limiter/ext-limiter/envoyapi, desc: doors call descriptors}
            - {pkg: github.com/ext-limiter/ext-limiter/internal, desc: metrics and pages call descriptors}
            - {pkg: github.com/ext-limiter/ext-limiter/engine/mirror, desc: only the command knows Redis}
            - {pkg: github.com/envoyproxy, desc: only envoyapi knows Envoy's types}
        # Rules flow one way too: a source, syntax, validate, then compiling and matching in descriptors itself.
        descriptors-core:
          files: ["**/descriptors/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ext-limiter/ext-limiter/engine$, github.com/ext-limiter/ext-limiter/descriptors/internal]
          deny:
            - {pkg: os, desc: "sources, such as descriptors/files, do the reading"}
        descriptors-sources:
          files: ["**/descriptors/files/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ext-limiter/ext-limiter/descriptors$]
        descriptors-xds:
          files: ["**/descriptors/xds/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/descriptors/internal/model
            - github.com/ext-limiter/ext-limiter/descriptors/internal/problem
            - github.com/ext-limiter/ext-limiter/descriptors/internal/throttle
            - github.com/envoyproxy/go-control-plane
            - google.golang.org
        descriptors-syntax:
          files: ["**/descriptors/internal/syntax/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - go.yaml.in/yaml/v4
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/descriptors/internal/model
            - github.com/ext-limiter/ext-limiter/descriptors/internal/problem
            - github.com/ext-limiter/ext-limiter/descriptors/internal/suggest
            - github.com/ext-limiter/ext-limiter/descriptors/internal/throttle
        descriptors-validate:
          files: ["**/descriptors/internal/validate/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors/internal/canonical
            - github.com/ext-limiter/ext-limiter/descriptors/internal/model
            - github.com/ext-limiter/ext-limiter/descriptors/internal/problem
            - github.com/ext-limiter/ext-limiter/descriptors/internal/suggest
            - github.com/ext-limiter/ext-limiter/descriptors/internal/throttle
        descriptors-model:
          files: ["**/descriptors/internal/model/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ext-limiter/ext-limiter/engine$, github.com/ext-limiter/ext-limiter/descriptors/internal/problem]
        descriptors-pattern:
          files: ["**/descriptors/internal/pattern/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ext-limiter/ext-limiter/descriptors/internal/canonical]
        descriptors-leaves:
          files: ["**/descriptors/internal/{canonical,problem,suggest,throttle}/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, golang.org/x/text/unicode/norm]
        # envoyapi, admin and simulate sit on top. Below them come metrics, activity and decision, in that order.
        envoyapi:
          files: ["**/envoyapi/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/envoyapi/internal/wire$
            - github.com/ext-limiter/ext-limiter/internal/activity$
            - github.com/ext-limiter/ext-limiter/internal/certs$
            - github.com/ext-limiter/ext-limiter/internal/decision$
            - github.com/ext-limiter/ext-limiter/internal/metrics$
            - github.com/ext-limiter/ext-limiter/internal/tracing$
            - github.com/ext-limiter/ext-limiter/internal/quota$
            - github.com/ext-limiter/ext-limiter/internal/transport$
            - github.com/envoyproxy/go-control-plane
            - golang.org/x/sync
            - google.golang.org
        admin:
          files: ["**/internal/admin/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/internal/activity$
            - github.com/ext-limiter/ext-limiter/internal/adminapi$
            - github.com/ext-limiter/ext-limiter/internal/statefile$
        adminapi:
          files: ["**/internal/adminapi/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/internal/activity$
            - github.com/ext-limiter/ext-limiter/internal/changes$
        changes:
          files: ["**/internal/changes/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/engine/mirror$
            - github.com/ext-limiter/ext-limiter/internal/statefile$
            - github.com/prometheus/client_golang
        simulate:
          files: ["**/internal/simulate/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - golang.org/x/text
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/envoyapi$
            - github.com/ext-limiter/ext-limiter/internal/decision$
        metrics:
          files: ["**/internal/metrics/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/internal/activity$
            - github.com/prometheus/client_golang
        ratelimitstats:
          files: ["**/internal/ratelimitstats/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/internal/activity$
            - github.com/prometheus/client_golang
            - go.yaml.in/yaml/v4
        tracing:
          files: ["**/internal/tracing/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/internal/decision$
            - github.com/go-logr/logr
            - github.com/prometheus/client_golang
            - go.opentelemetry.io
            - google.golang.org/grpc
        activity:
          files: ["**/internal/activity/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
            - github.com/ext-limiter/ext-limiter/internal/decision$
            - github.com/ext-limiter/ext-limiter/internal/quota$
        decision:
          files: ["**/internal/decision/*.go", "**/internal/quota/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ext-limiter/ext-limiter/descriptors$
            - github.com/ext-limiter/ext-limiter/engine$
        plumbing:
          files: ["**/envoyapi/internal/wire/*.go", "**/internal/transport/*.go", "**/internal/certs/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, google.golang.org, golang.org/x/sys]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
