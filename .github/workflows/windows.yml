name: Windows

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  CGO_ENABLED: "0"

jobs:
  # The runner's account is an administrator, so this is real ETW.
  doctor:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2022, windows-2025]
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go build ./cmd/leaktrace
      - run: choco install duckdb --no-progress
      # The runner has PowerShell on both .NET Framework and .NET, so no check may be left out.
      - run: |
          .\leaktrace.exe doctor --bundle bundle.json | Tee-Object -Variable checks
          if ($LASTEXITCODE -ne 0 -or ($checks -match '^note +(\.NET|GDI|SQL)')) { exit 1 }
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: bundle-${{ matrix.runner }}
          path: bundle.json

  test:
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go test -timeout 30m ./...
