version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, modernize, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Some messages begin with Slurm's words, which tools look for.
      - linters: [staticcheck, revive]
        text: "ST1005|error-strings"
formatters:
  enable: [gofmt]
