version: "2"

run:
  tests: true
  build-tags: [conformance, everyday, release, browser, resume]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
