version: "2"
run:
  build-tags: [long, peers, install, release, uniffle]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check] # some names are upstream's
        - name: package-comments
        - name: context-as-argument
        - name: error-strings
        - name: indent-error-flow
        - name: redefines-builtin-id
    staticcheck:
      dot-import-whitelist: [github.com/keelson-io/keelson/e2e/sandboxtest]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/keelson-io/keelson]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
