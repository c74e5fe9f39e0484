version: "2"

run:
  build-tags: [dist]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - depguard
    - errorlint
    - unconvert
  settings:
    # Imports point one way: cmd -> internal -> ingest, workers -> outbox -> document.
    depguard:
      rules:
        product:
          list-mode: lax
          files: ["!$test", "!${base-path}/tests/**", "!${base-path}/tools/**", "$all"]
          deny:
            - { pkg: indexrelay/tests, desc: product code must not import test fixtures }
            - { pkg: indexrelay/tools, desc: product code must not import development tools }
        ingest:
          list-mode: lax
          files: ["!$test", "${base-path}/ingest/**"]
          allow: &leaf-utilities
            - indexrelay/internal/apperror
            - indexrelay/internal/backoff
            - indexrelay/internal/endpoint
            - indexrelay/internal/humanize
            - indexrelay/internal/postgres
          deny:
            - &internal { pkg: indexrelay/internal, desc: only leaf utilities may be imported from internal }
            - &workers { pkg: indexrelay/workers, desc: only cmd and internal may import workers }
        workers:
          list-mode: lax
          files: ["!$test", "${base-path}/workers/**"]
          allow: *leaf-utilities
          deny:
            - *internal
            - &ingest { pkg: indexrelay/ingest, desc: only cmd and internal may import ingest }
        outbox:
          list-mode: lax
          files: ["!$test", "${base-path}/outbox/**", "${base-path}/migrations/**"]
          allow: *leaf-utilities
          deny: [*internal, *ingest, *workers]
        leaves:
          list-mode: lax
          files: ["!$test", "${base-path}/document/**", "${base-path}/internal/{apperror,backoff,endpoint,humanize,postgres}/**"]
          deny:
            - { pkg: indexrelay, desc: document and the leaf utilities import no package of the project }
    staticcheck:
      dot-import-whitelist:
        - indexrelay/tests/relaytest
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
