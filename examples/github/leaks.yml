# Copy this file to .github/workflows, and replace the two steps that are marked.
name: Leaks

on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  leaks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5

      # Replace this step. The variable holds the URL of a release's linux-amd64 archive.
      - name: Install leaktrace
        run: curl --fail --location "$ARCHIVE" | sudo tar -xz -C /usr/local/bin --strip-components=1 --wildcards '*/leaktrace'
        env:
          ARCHIVE: ${{ vars.LEAKTRACE_ARCHIVE }}

      # Replace this step. Build with debug information, so that findings have lines.
      - name: Build
        run: make tests

      - name: Run the tests, and fail on a leak
        run: sudo leaktrace record --user "$USER" --fail-on leak -o leaks.zip --report leaks.md --report leaks.sarif -- ./tests

      - name: Show the findings in the job's summary
        if: always() && hashFiles('leaks.md') != ''
        run: cat leaks.md >> "$GITHUB_STEP_SUMMARY"

      - name: Show them beside the lines
        if: always() && hashFiles('leaks.sarif') != ''
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: leaks.sarif

      - name: Keep the trace
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: leaks
          path: leaks.zip
