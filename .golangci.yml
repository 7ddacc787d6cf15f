version: "2"

run:
  timeout: 80m # In CI it gets only the time that the tests leave.

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # The directions of imports. docs/architecture.md draws them.
    depguard:
      rules:
        # Istio's API is a dependency, and its code is not.
        everywhere:
          files: ["$all"]
          deny:
            - {pkg: istio.io/istio, desc: use istio.io/api}
        # Everything may import these two, so they import nothing else.
        model:
          files: ["**/pilot/internal/model/*.go", "**/pilot/internal/ir/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/pilotd/pilotd/pilot/internal/model]
        # Config and registries know nothing of what is made of them.
        inputs:
          files: ["**/pilot/internal/config/**", "**/pilot/internal/translate/**", "**/pilot/internal/registry/**", "**/pilot/internal/gateway/**", "!$test"]
          deny:
            - {pkg: github.com/pilotd/pilotd/pilot/internal/resolve, desc: it comes later in the flow}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/xds, desc: it comes later in the flow}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/analysis, desc: it comes later in the flow}
        # A translator is given decoded objects.
        translate:
          files: ["**/pilot/internal/translate/**", "!$test"]
          deny:
            - {pkg: github.com/pilotd/pilotd/pilot/internal/config, desc: config calls the translator}
        # Past the translator, there is only the neutral model.
        neutral:
          files: ["**/pilot/internal/resolve/**", "**/pilot/internal/xds/**", "**/pilot/internal/analysis/*.go", "!$test"]
          list-mode: lax
          allow: [k8s.io/utils/third_party/forked/golang/btree]
          deny:
            - {pkg: istio.io, desc: put the field in ir}
            - {pkg: k8s.io, desc: put the field in ir}
            - {pkg: sigs.k8s.io, desc: put the field in ir}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/config, desc: read ir and model}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/translate, desc: read ir and model}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/registry, desc: read ir and model}
        # A generator is passed in, as a Lowering.
        resolve:
          files: ["**/pilot/internal/resolve/**", "!$test"]
          deny:
            - {pkg: github.com/pilotd/pilotd/pilot/internal/xds/, desc: it comes later in the flow}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/analysis, desc: it comes later in the flow}
        # Generators are pure.
        gen:
          files: ["**/pilot/internal/xds/gen/**", "**/pilot/internal/analysis/**", "!$test"]
          deny:
            - {pkg: github.com/pilotd/pilotd/pilot/internal/xds/cache, desc: it comes later in the flow}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/xds/ads, desc: it comes later in the flow}
        # The transport knows nothing about meshes.
        ads:
          files: ["**/pilot/internal/xds/ads/**", "!$test"]
          deny:
            - {pkg: github.com/pilotd/pilotd/pilot/internal/model, desc: it belongs in the Source}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/ir, desc: it belongs in the Source}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/resolve, desc: it belongs in the Source}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/xds/gen, desc: it belongs in the Source}
            - {pkg: github.com/pilotd/pilotd/pilot/internal/xds/cache, desc: it belongs in the Source}
        # Envoy's protos stay where xDS is spoken.
        envoy:
          files: ["**/pilot/internal/**", "!**/pilot/internal/xds/**", "!**/pilot/internal/agent/**", "!$test"]
          deny:
            - {pkg: github.com/envoyproxy, desc: it belongs in xds}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Remove and printing

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/pilotd/pilotd

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
