name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline
        type: boolean
        default: false

permissions:
  contents: read

concurrency: nightly

jobs:
  minio:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: tools
          create-args: -c conda-forge minio-server
      # A cache entry cannot be replaced, so each run saves its own and restores the newest.
      - uses: actions/cache/restore@v4
        with:
          path: iobench-results/nightly/baseline
          key: baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: baseline-
      - uses: actions/cache/restore@v4
        with:
          path: iobench-results/nightly/2*
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nights-
      - name: Run the contract and compare it with the baseline
        shell: bash -el {0}
        env:
          ARGS: --keep-nights 31 ${{ inputs.accept && '--accept' || '' }}
        run: make nightly
      - name: Show the reports
        if: always()
        run: |
          nights=(iobench-results/nightly/2*)
          cat "${nights[-1]}"/*.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: iobench-results/nightly/2*
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/cache/save@v4
        if: always() && hashFiles('iobench-results/nightly/baseline/summary.json') != ''
        with:
          path: iobench-results/nightly/baseline
          key: baseline-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: nightly
          path: iobench-results/nightly
