# Copy this to .github/workflows/ in a repository of Pallas kernels, and set the repository's
# variable PALLAS_SIM to a pallas-sim wheel's URL, or to git+<the URL of pallas-sim's repository>.
name: kernels
on: [push, pull_request]

permissions:
  # The upload reads its own workflow run, which a private repository has to allow.
  actions: read
  contents: read
  security-events: write

jobs:
  simulate:
    runs-on: ubuntu-24.04
    strategy:
      # A finding on one chip must not cancel the others, which would then upload nothing.
      fail-fast: false
      matrix:
        chip: [v5p, v6e, 7x]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - name: Install what a source build needs
        if: startsWith(vars.PALLAS_SIM, 'git+')
        run: |
          sudo apt-get update
          sudo apt-get install libabsl-dev libboost-fiber-dev libeigen3-dev libhwy-dev \
            libprotozero-dev libtomlplusplus-dev nlohmann-json3-dev
      - run: pip install . pytest pytest-xdist "$PALLAS_SIM"
        env:
          PALLAS_SIM: ${{ vars.PALLAS_SIM }}
      - run: >
          pytest -n auto --pallas-sim=${{ matrix.chip }} --pallas-sim-devices=4
          --pallas-sim-sarif=findings.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('findings.sarif') != '' }}
        with:
          sarif_file: findings.sarif
          category: pallas-sim-${{ matrix.chip }}
