# Tries JAX's newest release, so that we hear of a break before its users do.
name: newest JAX
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      # The engine is built with a tested jaxlib, as a user's wheel is.
      - run: scripts/install
      - name: Install the newest JAX
        run: .venv/bin/pip install --upgrade jax jaxlib
      - run: scripts/test-jax
