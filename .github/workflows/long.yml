name: Long tests

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long:
    runs-on: ubuntu-24.04
    # .ci/tools is written for Debian. The privileges let the tests trace the programs that they start.
    container:
      image: golang:1.26-bookworm
      options: --privileged --init
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 nodejs npm
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$PWD"
          .ci/long
