version: "2"

linters:
  default: standard
  disable:
    - govet # make lint runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - makezero
    - nilerr
    - nilnesserr
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # A report that cannot be printed has nowhere else to go.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    rules:
      # A file whose writes matter is synced and closed with a check before that.
      - linters: [errcheck]
        source: '^\s*defer \w+\.Close\(\)'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
