version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - nilerr
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 30
    errcheck:
      # Text goes to a terminal or to a buffer whose flush is checked.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      # Each folder may import only the folders listed for it, so imports run one way.
      rules:
        leaves:
          files: ["${base-path}/event/**", "${base-path}/internal/checkout/**", "${base-path}/internal/elfid/**", "${base-path}/internal/table/**", "${base-path}/internal/resource/**", "${base-path}/internal/safe/**", "${base-path}/internal/analyze/series/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/internal/safe]
        judge:
          files: ["${base-path}/internal/analyze/judge/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: the judge knows nothing of what is counted }]
          allow: [leaktrace/internal/analyze/series]
        proc:
          files: ["${base-path}/internal/proc/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/event, leaktrace/internal/source$]
        finding:
          files: ["${base-path}/internal/finding/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/internal/table, leaktrace/internal/resource, leaktrace/internal/analyze/judge, leaktrace/internal/analyze/series]
        sources:
          files: ["${base-path}/etw/**", "${base-path}/internal/source/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          # The last two read an image's identity, which a live source must do while the file is there.
          allow: [leaktrace/event, leaktrace/internal/proc, leaktrace/internal/safe, leaktrace/internal/source, leaktrace/internal/resource, leaktrace/internal/elfid, leaktrace/internal/symbolize/image]
        correlate:
          files: ["${base-path}/correlate/**", "!$test"]
          list-mode: strict
          allow: [cmp, encoding/binary, iter, maps, math, slices, sort, strconv, strings, time, unsafe, github.com/zeebo/xxh3, leaktrace/correlate, leaktrace/event,
            leaktrace/internal/resource, leaktrace/internal/source$, leaktrace/internal/source/dotnet/clr, leaktrace/internal/table]
        record:
          files: ["${base-path}/internal/record/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          # The last checks that a target's file is its PDB, before that is copied into a trace.
          allow: [leaktrace/event, leaktrace/etw, leaktrace/correlate, leaktrace/internal/proc, leaktrace/internal/source, leaktrace/internal/record, leaktrace/internal/resource, leaktrace/internal/safe,
            leaktrace/internal/symbolize/portable]
        trace:
          files: ["${base-path}/trace/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/trace, leaktrace/internal/table, leaktrace/internal/safe]
        symbolize:
          files: ["${base-path}/internal/symbolize/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/trace, leaktrace/internal/checkout, leaktrace/internal/elfid, leaktrace/internal/symbolize, leaktrace/internal/table, leaktrace/internal/resource, leaktrace/internal/finding, leaktrace/internal/safe]
        analyze:
          files: ["${base-path}/internal/analyze/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/trace, leaktrace/internal/symbolize/stacks, leaktrace/internal/symbolize/program, leaktrace/internal/symbolize/typename, leaktrace/internal/analyze, leaktrace/internal/table, leaktrace/internal/resource, leaktrace/internal/finding, leaktrace/internal/safe]
        output:
          files: ["${base-path}/internal/output/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/trace, leaktrace/internal/checkout, leaktrace/internal/analyze, leaktrace/internal/output, leaktrace/internal/table, leaktrace/internal/resource, leaktrace/internal/finding, leaktrace/internal/safe]
        share:
          files: ["${base-path}/internal/share/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/trace, leaktrace/internal/analyze$, leaktrace/internal/share, leaktrace/internal/table, leaktrace/internal/resource, leaktrace/internal/finding, leaktrace/internal/safe]
        counters:
          files: ["${base-path}/internal/monitor/counters/**", "${base-path}/internal/monitor/trend/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: leaktrace/, desc: imports follow the flow in docs/architecture.md }]
          allow: [leaktrace/event, leaktrace/internal/proc, leaktrace/internal/source, leaktrace/internal/record, leaktrace/internal/resource, leaktrace/internal/monitor/counters, leaktrace/internal/analyze/judge, leaktrace/internal/analyze/series]
        agent:
          files: ["${base-path}/agent/**", "!$test"]
          deny:
            - { pkg: leaktrace/internal/output, desc: the agent wires the stages up to analysis }
            - { pkg: leaktrace/internal/share, desc: the agent wires the stages up to analysis }
        product:
          files: ["!${base-path}/internal/testkit/**", "!${base-path}/bench/**", "!$test"]
          deny: [{ pkg: leaktrace/internal/testkit, desc: only tests use the test kit }]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
