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
      # Imports run one way: event, sources, correlate, trace, diagnose, report, agent.
      rules:
        event:
          files: ["${base-path}/event/**"]
          deny:
            - { pkg: leaktrace/, desc: the vocabulary depends on nothing }
        sources:
          files: ["${base-path}/etw/**", "${base-path}/internal/source/dotnet/clr/**", "${base-path}/internal/source/dotnet/eventpipe/**", "!$test"]
          deny:
            - { pkg: leaktrace/correlate, desc: sources only emit events }
            - { pkg: leaktrace/trace, desc: sources only emit events }
            - { pkg: leaktrace/internal/table, desc: sources only emit events }
            - { pkg: leaktrace/internal/analyze/explain, desc: sources only emit events }
            - { pkg: leaktrace/agent, desc: sources only emit events }
        correlate:
          files: ["${base-path}/correlate/**", "!$test"]
          list-mode: strict
          allow: [cmp, iter, maps, math, slices, sort, strconv, strings, time, unsafe, github.com/zeebo/xxh3, leaktrace/correlate, leaktrace/event, leaktrace/internal/source/dotnet/clr, leaktrace/internal/table]
        trace:
          files: ["${base-path}/trace/**", "!$test"]
          deny:
            - { pkg: leaktrace/etw, desc: the stored format knows no source }
            - { pkg: leaktrace/internal/source/dotnet/eventpipe, desc: the stored format knows no source }
            - { pkg: leaktrace/internal/analyze/explain, desc: diagnosis comes after storage }
            - { pkg: leaktrace/agent, desc: the agent wires the stages }
        diagnose:
          files: ["${base-path}/internal/analyze/explain/**", "${base-path}/internal/analyze/heap/**", "${base-path}/internal/symbolize/stacks/**", "!$test"]
          deny:
            - { pkg: leaktrace/etw, desc: diagnosis reads only the stored trace }
            - { pkg: leaktrace/event, desc: diagnosis reads only the stored trace }
            - { pkg: leaktrace/correlate, desc: diagnosis reads only the stored trace }
            - { pkg: leaktrace/internal/source/dotnet/eventpipe, desc: diagnosis reads only the stored trace }
            - { pkg: leaktrace/internal/output, desc: reports come after diagnosis }
            - { pkg: leaktrace/agent, desc: the agent wires the stages }
        report:
          files: ["${base-path}/internal/output/**", "!$test"]
          deny:
            - { pkg: leaktrace/etw, desc: reports only render }
            - { pkg: leaktrace/correlate, desc: reports only render }
            - { pkg: leaktrace/agent, desc: reports only render }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
