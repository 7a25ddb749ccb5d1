version: "2"
run:
  timeout: 20m
  build-tags: [lab, vm]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, funlen, gocognit, gocritic, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    funlen: {lines: 70, statements: 55}
    gocognit: {min-complexity: 30}
    misspell: {ignore-rules: [cancelled]}
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [funlen]} # tables are long by nature
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports: {local-prefixes: [github.com/nodeseal/nodeseal]}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
