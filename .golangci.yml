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
          files: ["**/descriptors/**", "!$test"]
          deny:
            - {pkg: github.com/ext-limiter/ext-limiter/envoyapi, desc: doors call descriptors}
            - {pkg: github.com/ext-limiter/ext-limiter/internal, desc: metrics and pages call descriptors}
            - {pkg: github.com/ext-limiter/ext-limiter/engine/mirror, desc: only the command knows Redis}
            - {pkg: github.com/envoyproxy, desc: only envoyapi knows Envoy's types}
        envoyapi:
          files: ["**/envoyapi/**", "!$test"]
          deny:
            - {pkg: github.com/ext-limiter/ext-limiter/engine/mirror, desc: only the command knows Redis}
            - {pkg: github.com/ext-limiter/ext-limiter/engine/ledger, desc: doors go through the engine}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
