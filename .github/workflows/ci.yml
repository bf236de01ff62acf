name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: setup.cfg
      - name: Name the JIT cache
        run: echo "GEN9SIM_CACHE_DIR=$RUNNER_TEMP/gen9sim" >> "$GITHUB_ENV"
      - run: make setup
      # An entry is named by all that it depends on, the runner's CPU too, so each run may add one.
      - uses: actions/cache@v6
        with:
          path: ${{ env.GEN9SIM_CACHE_DIR }}
          key: jit-${{ matrix.python }}-${{ hashFiles('ir/**/*.py', 'sim/**/*.py') }}-${{ github.run_id }}
          restore-keys: jit-${{ matrix.python }}-${{ hashFiles('ir/**/*.py', 'sim/**/*.py') }}-
      - run: make lint
        if: matrix.python == '3.11'
      # Tests that need an oracle skip here; .ci/run installs the oracles.
      - run: make test
      - run: .venv/bin/gen9sim validate-ops
      - name: Test the engines on the oldest numba and llvmlite that setup.cfg allows
        if: matrix.python == '3.11'
        run: |
          .venv/bin/python -m pip install --quiet numba==0.62.0 llvmlite==0.45.0
          .venv/bin/python -m pytest -n auto -m "not slow" tests/sim/engines
