# Fails a pull request that moves PyTorch to a version with a divergence that the old one lacks.
# It expects torch to be pinned in requirements.txt, your cases to be in regressions/, and the
# repository variable GRADIFF_REPOSITORY to name where you keep gradiff.
name: Gate PyTorch upgrades

on:
  pull_request:
    paths: [requirements.txt]

permissions:
  contents: read

jobs:
  gradiff:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      GRADIFF_PYTHON: ${{ github.workspace }}/new/bin/python
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.GRADIFF_REPOSITORY }}
          path: gradiff
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install both versions
        run: |
          git show HEAD^:requirements.txt > old-requirements.txt
          python -m venv old && old/bin/pip install -r old-requirements.txt
          python -m venv new && new/bin/pip install -r requirements.txt
      - run: gradiff/scripts/setup
      - name: Replay the corpus
        run: gradiff/build/gradiff replay regressions --baseline old/bin/python --junit results/replay.xml
      - name: Search for regressions
        if: ${{ !cancelled() }}
        run: >
          gradiff/build/gradiff fuzz --backend aot_eager --backend inductor --time 900
          --baseline old/bin/python --fail-on new --out results/campaign
      - if: ${{ !cancelled() }}
        run: gradiff/build/gradiff triage results/campaign --html results/findings.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gradiff
          path: results
