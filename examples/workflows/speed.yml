# Copy to .github/workflows/. It times a pull request against its base, on one machine.
name: speed
on: pull_request
permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install asv && asv machine --yes
      - name: Fail on anything over 1.25 times as slow
        shell: bash
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: asv continuous --factor 1.25 --interleave-rounds --show-stderr "$BASE" HEAD
      - if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: asv compare --factor 1.25 --split "$BASE" HEAD >> "$GITHUB_STEP_SUMMARY"
