name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - run: scripts/release "$GITHUB_REF_NAME"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
