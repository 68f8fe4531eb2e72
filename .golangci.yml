version: "2"
run:
  build-tags: [long, peers, install, release, uniffle, node, neighbours]
  timeout: 45m # CI runs it beside the tests, at a low priority
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        shared-code:
          files: ["${base-path}/config/**", "**/modules/platform/**", "**/modules/module/**", "**/modules/cli/**", "**/modules/nodes/**"]
          deny:
            - {pkg: github.com/keelson-io/keelson/modules/shuffle, desc: shared code knows no module}
            - {pkg: github.com/keelson-io/keelson/modules/scheduler, desc: shared code knows no module}
            - {pkg: github.com/keelson-io/keelson/modules/lifecycle, desc: shared code knows no module}
            - {pkg: github.com/keelson-io/keelson/modules/ray, desc: shared code knows no module}
        shuffle:
          files: ["**/modules/shuffle/**", "!$test"]
          deny:
            - {pkg: github.com/keelson-io/keelson/modules/scheduler, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/lifecycle, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/ray, desc: modules meet only in API objects}
        scheduler:
          files: ["**/modules/scheduler/**", "!$test"]
          deny:
            - {pkg: github.com/keelson-io/keelson/modules/shuffle, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/lifecycle, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/ray, desc: modules meet only in API objects}
        lifecycle:
          files: ["**/modules/lifecycle/**", "!$test"]
          deny:
            - {pkg: github.com/keelson-io/keelson/modules/shuffle, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/scheduler, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/ray, desc: modules meet only in API objects}
        ray:
          files: ["**/modules/ray/**", "!$test"]
          deny:
            - {pkg: github.com/keelson-io/keelson/modules/shuffle, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/scheduler, desc: modules meet only in API objects}
            - {pkg: github.com/keelson-io/keelson/modules/lifecycle, desc: modules meet only in API objects}
        no-manager:
          files: ["**/modules/{shuffle,scheduler,lifecycle,ray,nodes}/**", "!$test"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/manager, desc: ask fx for what platform/scope.go lists}
        pure-core:
          files:
            - "**/modules/*/settings/**"
            - "**/modules/shuffle/{drain,rollout,render,observed,exclusion,validation,server,coordinator,workload,properties}/**"
            - "**/modules/scheduler/numa/{kubelet,ledger}/**"
            - "**/modules/scheduler/reporter/{checkpoint,compose}/**"
            - "**/modules/lifecycle/{health,handler}/**"
            - "**/modules/ray/{profile,resources}/**"
            - "!$test"
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client, desc: a core decides and does no I/O}
            - {pkg: k8s.io/client-go/kubernetes, desc: a core decides and does no I/O}
            - {pkg: k8s.io/client-go/rest, desc: a core decides and does no I/O}
            - {pkg: github.com/keelson-io/keelson/modules/platform/clients, desc: a core decides and does no I/O}
            - {pkg: github.com/keelson-io/keelson/modules/platform/children, desc: a core decides and does no I/O}
        kube-scheduler-internals:
          files: ["**/modules/**", "!**/modules/scheduler/kubescheduler/**", "!**/numatest/**", "!$test"]
          deny:
            - {pkg: k8s.io/kubernetes/pkg/scheduler, desc: only kubescheduler uses them}
        test-code:
          files: ["**/modules/**", "!**/numatest/**", "!$test"]
          deny:
            - {pkg: github.com/keelson-io/keelson/e2e, desc: the daemon links no test code}
            - {pkg: github.com/keelson-io/keelson/modules/scheduler/numa/numatest, desc: the daemon links no test code}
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
